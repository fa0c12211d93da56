"""The examples in a page of the manual."""

import re
import shlex


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page, part=slice(None)):
    """The arguments of each `devenv` that it shows, in that part of its console blocks."""
    lines = re.findall(r"^\$ devenv (.*)$", "".join(blocks(page, "console")[part]), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def write_files(page, project):
    """Those that begin with a comment that names them."""
    for block in blocks(page, "(?:yaml|sh)"):
        if named := re.match(r"# (\S+\.(?:yaml|sh))\n", block):
            project.write(named[1], block)
