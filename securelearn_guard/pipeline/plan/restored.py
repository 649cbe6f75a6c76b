"""Review a data set that was deleted and comes back against its last version in git's history.

Otherwise two commits, one that deletes it and one that adds it with other labels, would each pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from securelearn_guard.errors import VersionError
from securelearn_guard.model.job import Job
from securelearn_guard.pipeline.plan.assemble import assemble
from securelearn_guard.pipeline.plan.donors import Donors
from securelearn_guard.pipeline.plan.scope import Group, Scope, takes
from securelearn_guard.pipeline.plan.sides import Sides
from securelearn_guard.pipeline.plan.terms import Terms
from securelearn_guard.versions.contents import Unavailable
from securelearn_guard.versions.disk import Disk
from securelearn_guard.versions.paths import is_outside

Deletions = Sequence[tuple[str, list[str]]]  # newest first: a commit, and the files that it deleted


def jobs_with_history(groups: list[Group], sides: Sides, terms: Terms) -> Iterator[Job]:
    """Each group's job. One that the base lacks is looked for in the base's history."""
    fresh = dict.fromkeys(filter(_is_fresh, groups))
    deletions = sides.git.deletions(sides.old.commit, _paths(list(fresh))) if fresh and sides.old else []
    for group in groups:
        job = assemble(group, sides, terms)
        try:
            job = (group in fresh and _restored(group, deletions, sides, terms)) or job
        except VersionError as error:
            remark = f"it is not compared with the version that was deleted earlier: {error}"
            job = replace(job, remarks=(*job.remarks, remark))
        yield job


def _is_fresh(group: Group) -> bool:
    return not group.old and any(not isinstance(it, Unavailable) for it in group.new.values())


def _paths(groups: list[Group]) -> list[str]:
    """Pathspecs for the groups' files, and for any of DVC's records."""
    stems = {group.pattern.stem or "." for group in groups}
    return [*(f":(literal){stem}" for stem in stems if not is_outside(stem)), "*.dvc", "*dvc.lock"]


def _restored(group: Group, deletions: Deletions, sides: Sides, terms: Terms) -> Job | None:
    pattern, scope = group.pattern, Scope(terms.policy)
    for commit, deleted in deletions:
        if not any(_may_hold(path, group) for path in deleted):
            continue
        last = sides.at(sides.git.parents(commit)[0])
        old = {
            path: it for path, it in last.files.items() if takes(pattern, path) and not scope.excludes(path)
        }
        if not old:
            continue
        now = sides.new.since(last, group.new) if isinstance(sides.new, Disk) else group.new
        back = replace(group, new={path: now[path] for path in group.new}, old=old)
        # Other data under the same name is a new data set.
        is_same = Donors([replace(back, new={})]).of(back)
        return assemble(back, replace(sides, trusted=last), terms) if is_same else None
    return None


def _may_hold(path: str, group: Group) -> bool:
    """Whether this is one of the group's files, or a record of DVC that may track one."""
    tracked = path.removesuffix(".dvc")
    is_its_record = tracked != path and group.pattern.reaches(tracked)
    return takes(group.pattern, path) or is_its_record or path.endswith("dvc.lock")
