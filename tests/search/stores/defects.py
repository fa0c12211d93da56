"""What `manager.py NAME` gets wrong. Each is a mistake that real operators have made."""

from typing import NamedTuple


class Defect(NamedTuple):
    cause: str  # the fault that brings it out, or `edit`. Others may too.
    mistake: str
    effect: str


DEFECTS = {
    "resize-in-two-steps": Defect(
        "crash",
        "The volume is resized only in the pass that replaces members of the old size.",
        "The volume keeps its old size.",
    ),
    "users-seeded-once": Defect(
        "crash",
        "The users are written only in the pass that creates the password.",
        "They are never written.",
    ),
    "finalizer-removed-first": Defect(
        "crash",
        "The finalizer is removed before the directory entry.",
        "The entry outlives the store.",
    ),
    "status-not-retried": Defect(
        "refuse",
        "A generation counts as reported although the write of the status failed.",
        "The store never becomes ready.",
    ),
    "error-unchecked": Defect(
        "refuse",
        "The Service is used although its write failed.",
        "The operator panics.",
    ),
    "cleanup-tried-once": Defect(
        "refuse",
        "A clean-up that has begun is taken to be still under way.",
        "The deletion never ends.",
    ),
    "token-made-twice": Defect(
        "lose-reply",
        "Whether the token, whose name is generated, exists is known only from the reply.",
        "There are two tokens.",
    ),
    "exists-is-an-error": Defect(
        "lose-reply",
        "The directory entry is created until that is seen to succeed.",
        "The writes never stop.",
    ),
    "password-from-cache": Defect(
        "hold",
        "A password that the cache lacks is taken for a stranger's, and replaced.",
        "The Secret is deleted and made again.",
    ),
    "tombstone-unhandled": Defect(
        "skip",
        "The handler of deletions expects an object, and a new list gives it only a key.",
        "The operator panics.",
    ),
    "relist-is-silent": Defect(
        "skip",
        "What a new list brings fills the cache, and is not reconciled.",
        "An edit is never acted on.",
    ),
    "namesake-cleaned-up": Defect(
        "stale",
        "A store that the cache shows as terminating is cleaned up by name.",
        "The objects of its successor are deleted.",
    ),
    "replicas-from-cache": Defect(
        "stale",
        "Members are deleted on the word of the cache.",
        "A member is deleted and made again.",
    ),
    "settings-merged": Defect(
        "edit",
        "Settings are added to the configuration, and never taken out.",
        "Undoing an edit does not restore it.",
    ),
    "service-kept": Defect(
        "edit",
        "Nothing is done when `expose` is switched off.",
        "The Service stays, though a new store would have none.",
    ),
    "log-level-frozen": Defect(
        "edit",
        "Only their size tells whether members are up to date.",
        "They keep the log level that they began with.",
    ),
    "optional-field-assumed": Defect(
        "edit",
        "A `backup` is assumed to have `keep`.",
        "The operator panics.",
    ),
    "backup-left-behind": Defect(
        "edit",
        "The clean-up forgets the backup plan, which is in another namespace.",
        "The plan outlives the store.",
    ),
    "absent-is-an-error": Defect(
        "edit",
        "The clean-up fails if there is no Service to delete.",
        "The deletion of a store that is not exposed never ends.",
    ),
    "status-has-a-clock": Defect(
        "edit",
        "With no members, each pass writes the time into the status.",
        "The writes never stop.",
    ),
}
