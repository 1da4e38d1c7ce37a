"""The command line."""


def main() -> None:
    from fxlint.cli.root import run

    run()
