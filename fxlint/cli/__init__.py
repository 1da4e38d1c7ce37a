"""The command line."""


def main() -> None:
    import gc

    from fxlint.cli.root import run

    # The engine collects when it drops a Checker. Any other collection, the one at exit above all, scans in vain.
    gc.disable()
    try:
        run()
    finally:
        gc.freeze()
