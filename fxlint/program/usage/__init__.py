"""What the whole project does with a class and its objects, read from syntax. A safe fix rests on these answers.

`touches.py` finds the acts in a tree, `receivers.py` tells what each acts on, and `attribute_index.py`
searches and remembers.
"""
