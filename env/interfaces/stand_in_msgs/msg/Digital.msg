uint8 pin
bool state
