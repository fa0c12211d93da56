import subprocess
import sys

import pytest

RAISE_AND_ASK_A_CHILD = """
import os, resource, sys
from devenv.host import limits
resource.setrlimit(resource.RLIMIT_NOFILE, (256, int(sys.argv[1])))
limits.allow_open_files()
os.system("ulimit -Sn")
"""


@pytest.mark.parametrize("hard", [256, 1000])
def test_children_may_open_as_many_files_as_the_host_allows(hard):
    told = subprocess.check_output([sys.executable, "-c", RAISE_AND_ASK_A_CHILD, str(hard)])
    assert int(told) == hard
