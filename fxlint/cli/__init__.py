"""The command line."""


def main() -> None:
    import gc

    from fxlint.engine.memory import COLLECTOR_THRESHOLDS

    gc.set_threshold(*COLLECTOR_THRESHOLDS)

    from fxlint.cli.root import run

    try:
        run()
    finally:
        gc.freeze()  # The collection at exit would search the whole heap in vain.
