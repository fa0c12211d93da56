import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from devenv.onboarding import recipes
from devenv.onboarding.repository import Repository

QUICK = settings(max_examples=100, derandomize=True, deadline=None)
WRAPPERS = [
    lambda words: ["/sbin/tini", "--", *words],
    lambda words: ["env", "A=/b", *words],
    lambda words: ["/bin/sh", "-ec", f"cd /app && exec {shlex.join(words)}"],
]
PIECES = ["FROM ", "CMD ", "ENTRYPOINT ", "COPY ", "A=", "$(A)", "$@", "go build ", "-o ", "sh -c "]
PIECES += ["\n", "\\\n", '"', "'", "[", "]", "#", "&&", ":", "a.sh ", "exec ", "-- "]


def test_wrappers_in_any_order_come_down_to_the_command(tmp_path):
    repository = Repository(tmp_path)

    @QUICK
    @given(
        st.lists(st.text("ab -='\"&;").map("-a{}".format)),
        st.lists(st.sampled_from(WRAPPERS), max_size=3),
    )
    def check(arguments, wrappers):
        command = wrapped = ["/manager", *arguments]
        for wrap in wrappers:
            wrapped = wrap(wrapped)
        assert recipes.unwrapped(repository, wrapped) == command

    check()


def test_any_text_is_read_and_no_line_grows_past_the_limit(tmp_path):
    @QUICK
    @given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
    def check(text):
        for name in ("Dockerfile", "Makefile", "a.sh"):
            (tmp_path / name).write_text(text)
        repository = Repository(tmp_path)
        (dockerfile,) = recipes.dockerfiles(repository)
        commands = [words for _, words in recipes.build_commands(repository)]
        commands.append(recipes.unwrapped(repository, dockerfile.entrypoint + dockerfile.cmd))
        assert all(len(word) <= recipes.LONGEST_LINE for words in commands for word in words)

    check()
