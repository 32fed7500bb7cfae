"""`longthread chat`: its options, its turns, the keyboard and the screen."""
