"""One reader to a suffix. Each kind of corpus has its table of them."""


def suffix(url: str) -> str:
    stem, dot, ending = url.rpartition("/")[2].rpartition(".")
    return f"{dot}{ending}".lower() if stem and ending else ""
