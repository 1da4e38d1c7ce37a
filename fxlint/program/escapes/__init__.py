"""The escape analysis: follows objects forwards through the whole project, and lists all that is done with them.

The *subject* is the objects of a class, or a global, with an *address* below them. A *way* tells how an expression
leads to the subject, and a *holder* is any object that has it somewhere inside. A *touch* is one thing that is done
with it. An *escape* is a place from which it cannot be followed. For the objects of `Net`:

    nets = [Net()]                      `Net` has the way `()`, since calling it gives one, and `nets` has `[]`
    task = Task(nets[0])                `Task.__init__` keeps it as `self.net`, so every `Task` is a holder
    for child in task.net.children():   a touch: its children are walked
    summarise(task)                     an escape, if `summarise` comes from a package that is not known

The order of statements is ignored, and so is which call of a function is which. So it errs towards too many touches.

- `questions.py`: what a fix asks.
- `touches.py`: the terms above.
- `follower.py`: where a value goes once it is stored, and where it came from.
- `expressions.py`, `members.py`, `arguments.py`, `definitions.py`: what each construct does with a value.
- `meanings.py`, `mentions.py`, `reflection.py`: what a callee is, and where a global is named or looked up.
- `walks.py`: whether a walk over modules would notice a further one.
"""
