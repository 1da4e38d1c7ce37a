"""TEMPORARY"""


def owners_reaching(paths, options, overlay):
    from fxlint.source.discovery import repository_of
    from fxlint.source.files import Files
    from fxlint.targets import reaching

    files = Files(overlay)
    found = reaching.reaching(files, repository_of(paths[0]), frozenset(paths), options) if paths else frozenset()
    return sorted(set(reaching.files_defining(files, found)) - set(paths))
