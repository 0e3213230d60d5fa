"""From a scene and goals to a timed, checked trajectory."""
