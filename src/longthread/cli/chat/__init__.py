"""`longthread chat`: its options, the conversation loop, the keyboard and the screen."""
