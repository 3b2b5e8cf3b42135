"""The job that makes a plan. It changes nothing, so after a crash it simply starts again."""

import threading
from contextlib import nullcontext

from takosumi.base.errors import Cancelled, Failure
from takosumi.base.settings import MiB
from takosumi.ledger import runs
from takosumi.ledger.dependencies import pins
from takosumi.ledger.dependencies.former_states import Reads
from takosumi.ledger.runs import results
from takosumi.ledger.tables.capsules import CapsuleRow
from takosumi.ledger.tables.runs import RunRow
from takosumi.runner import archive
from takosumi.runner.diff.plans import build_diff
from takosumi.runner.masking import Masker
from takosumi.runner.scan.graph import first_plan_notes
from takosumi.runner.supervisor.folder import Exit
from takosumi.runner.tofu import remote_state, tofu_workspace
from takosumi.runner.tofu.lockfile import on_our_registry
from takosumi.runner.tofu.plan import ShownPlan, read_plan, require_shallow, too_deep
from takosumi.runner.tofu.providers import Providers
from takosumi.runner.tofu.schema_replay import SchemaReplay
from takosumi.runner.tofu.unsettled import planned_steps
from takosumi.runner.tofu.workdir import GIVEN
from takosumi.schemas.common import Diagnostic
from takosumi.workflows import run_lifecycle
from takosumi.workflows.configuration import tofu_version, variables, workload_identity
from takosumi.workflows.execution import dependency_inputs, follow, registries
from takosumi.workflows.execution.checkout import Checkout, check_out, lacking
from takosumi.workflows.plans import (
    commands,
    errored_plan,
    missing_marks,
    plan_json,
    planned_outputs,
    policy_checks,
    preview,
    review_once,
    rules,
    saved_plan,
    source_build,
    state_reads,
)
from takosumi.workflows.plans.stopwatch import Stopwatch
from takosumi.workflows.run_requests.plan import pin_base
from takosumi.workflows.services import Services

_MOST_CRASHES = 2
_after_a_crash = threading.Lock()
_GENERATED = f"{GIVEN}/generated.tf"
_MODE_FLAGS = {"destroy": ["-destroy"], "refresh": ["-refresh-only"], "output": ["-refresh=false"]}


def run_plan(s: Services, run_id: str) -> None:
    with s.database.read() as db:
        run = db.get(RunRow, run_id)
    is_suspect = run.crashes or run.process_id not in (None, s.process_id)
    # One at a time, so that the plan that kills a worker does not take the others down twice.
    with _after_a_crash if is_suspect else nullcontext():
        found: Reads | None = {}
        while found is not None:
            found = _attempt(s, run_id, found)


def _attempt(s: Services, run_id: str, reads: Reads) -> Reads | None:
    """Returns the places that its code has turned out to read, if it must begin again for that."""
    with s.database.write() as db:
        if (claimed := run_lifecycle.claim(s, db, run_id)) is None:
            return None
        run = runs.begin_attempt(db, claimed, s.process_id)
        capsule = db.get(CapsuleRow, run.capsule_id)
        run = results.pin_dependencies(db, run, dependency_inputs.pin(db, run, capsule, reads))
        run = pin_base(db, run, capsule)
        ref = "the default branch" if run.ref == "HEAD" else run.ref
        doing = f"Preparing {ref} at {(run.resolved_commit or '')[:10]}"
        again = "Planning again, now that it is known which remote states it reads"
        run_lifecycle.log_message(s, db, run, again if reads else doing)
    folder = s.job_folder(run_id)
    try:
        folder.abort()
        if run.crashes >= _MOST_CRASHES:
            advice = "It may need more memory than the worker has. Ask an operator to read its log."
            raise Failure.of(
                "worker_crashed", "Its worker died twice while it made this plan.", advice
            )
        checkout = check_out(s, run, folder)
        masker = checkout.known.masker()
        try:
            return _plan(s, run, capsule, checkout, masker)
        except Failure as failure:
            found = _explained(run, failure, checkout) + state_reads.hints(
                s, capsule, checkout, " ".join(map(str, failure.diagnostics))
            )
            run_lifecycle.fail_or_cancel(s, run_id, Failure(found), masker, planning=True)
            return None
    except RecursionError:
        raise too_deep() from None
    finally:
        folder.abort()
        folder.remove()


def _plan(
    s: Services, run: RunRow, capsule: CapsuleRow, checkout: Checkout, masker: Masker
) -> Reads | None:
    folder, workdir, graph = checkout.folder, checkout.workdir, checkout.graph
    options, given = runs.plan_options(run), checkout.resolved.inputs
    facts = policy_checks.facts_of(s, run, checkout)
    policy_checks.require_allowed(s, run, facts)
    untouched = archive.listing(folder.work, GIVEN)
    source_build.build(s, run, checkout, masker)
    providers = _providers(s, run, capsule, checkout)
    workdir.give(given)
    if name := checkout.settings.tofu_workspace:
        tofu_workspace.select(workdir, graph, name)
    if checkout.injected.is_redirected:
        remote_state.redirect(workdir, graph)
    workdir.configure(given, set(graph.root.outline.provider_blocks if graph.root.outline else ()))
    workdir.link(providers)
    workdir.resolve_modules(graph, s.settings.scratch_dir)

    previewer, errored = preview.Previewer(s, run, checkout, masker), None
    with commands.replay_for(checkout, providers) as replay:
        result, watch = _run_opentofu(s, run, checkout, masker, previewer, replay)
        if not result.stopped and (reads := state_reads.unknown(checkout, bool(result.code))):
            return reads
        if result.code or result.stopped:
            errored = errored_plan.read(s, run, checkout, replay)
    found = follow.diagnostics(folder, graph.path)
    if result.code or result.stopped:
        masker = _with_secrets_of(s, run, checkout, errored, masker) if errored else masker
        _keep_generated(s, run, checkout, masker)  # it often needs mending before it is valid
        with s.database.write() as db:
            claimed = run_lifecycle.require_claimed(s, db, run.id)
            results.save_course(db, claimed, watch.timings(db, None), None)
        raise follow.failure(result, list(map(masker.diagnostic, found)))

    workload_identity.require_absent(checkout.tokens, folder.path / commands.SHOWN)
    missing_marks.restore(s, run, folder.path / commands.SHOWN)
    shown = read_plan(document := (folder.path / commands.SHOWN).read_bytes())
    require_shallow(shown)
    missing_marks.remember(s, run, shown)
    run = state_reads.drop_unused(s, run, checkout, shown, document)
    first, masker = masker, _with_secrets_of(s, run, checkout, shown, masker)
    _keep_generated(s, run, checkout, masker)
    diff = build_diff(shown, masker)
    if options.mode == "output" and any(item.action != "read" for item in diff.resources):
        advice = "The output operation changes no resource. Make an ordinary plan instead."
        raise Failure.of("resources_would_change", "Resources would change too.", advice)
    facts = policy_checks.with_plan(facts, checkout, diff)
    policy_checks.require_allowed(s, run, facts)
    notes = (
        graph.diagnostics
        + checkout.warnings
        + state_reads.lost_values(s, capsule, checkout, shown)
        + _unknown_inputs(checkout)
        + policy_checks.warnings(s, run, checkout)
        + tofu_version.notes(graph, checkout.settings, workdir.box.tofu.version)
        + ([] if run.base_state_version_id else first_plan_notes(graph))
    )
    found = list(map(masker.diagnostic, [*notes, *found]))
    verdict = rules.evaluate_plan(
        s, run, checkout, shown, folder.path / commands.SHOWN, diff, masker
    )
    planned = planned_steps(shown, masker)
    learned = masker.secrets[len(first.secrets) :]
    json_ref = plan_json.store(s, document, masker)
    with s.database.read() as db:
        timings, approved = watch.timings(db, masker), review_once.approved_before(db, run)
    kept = saved_plan.ForOthers(json_ref, timings, previewer.compared_with(diff))
    if run.pull_request or approved:
        own = review_once.fingerprints(s, run, checkout, providers, shown, verdict.findings, masker)
        if approved:
            kept.earlier_review = review_once.compare(s, run, own, approved)
        else:
            kept.fingerprints = own
            kept.planned_outputs = planned_outputs.store(s, capsule, shown, document, masker)
    del document  # it holds the state four times
    saved_plan.save(
        s, run, checkout, untouched, providers, planned, learned, diff, found, facts, verdict, kept
    )
    return None


def _run_opentofu(
    s: Services,
    run: RunRow,
    checkout: Checkout,
    masker: Masker,
    previewer: preview.Previewer,
    replay: SchemaReplay | None,
) -> tuple[Exit, Stopwatch]:
    folder, workdir, options = checkout.folder, checkout.workdir, runs.plan_options(run)
    flags = [*_MODE_FLAGS.get(options.mode, []), *checkout.parallelism]
    flags += [f"-target={address}" for address in options.target or []]
    flags += [f"-replace={address}" for address in options.replace or []]
    flags += [f"-generate-config-out={workdir.inside(_GENERATED)}"] * options.generate_config
    with s.database.read() as db:
        wants_preview = preview.is_wanted(db, run)
    steps = commands.steps(workdir, flags, replay)
    folder.describe(
        follow.describe(s, run, workdir.box, folder.work, steps, backend=workdir.backend)
    )

    def meanwhile() -> None:
        previewer.look()
        watch.tell_progress()

    try:
        if wants_preview:
            previewer.start(flags, replay)
        watch = Stopwatch(s, run, checkout)
        folder.start()
        result = follow.follow(s, run, folder, follow.LogSecrets(masker), meanwhile)
        watch.stop()
    finally:
        folder.abort()  # the preview too, if it is not ready by now
    if result is None:
        raise Failure.of("interrupted", "OpenTofu was killed while planning. Plan again.")
    if result.stopped == "cancelled":
        raise Cancelled
    return result, watch


def _with_secrets_of(
    s: Services, run: RunRow, checkout: Checkout, shown: ShownPlan, first: Masker
) -> Masker:
    if (masker := first.plus(checkout.secrets_in(shown))) is not first:
        follow.mask_again(s, run, masker)
    return masker


def _keep_generated(s: Services, run: RunRow, checkout: Checkout, masker: Masker) -> None:
    """OpenTofu leaves out what the provider calls sensitive."""
    is_asked = runs.plan_options(run).generate_config
    if is_asked and (text := archive.collect(checkout.folder.work, _GENERATED, 16 * MiB)):
        ref = s.blobs.put("plans", masker.text(text.decode(errors="replace")).encode())
        with s.database.write() as db:
            results.save_generated_config(db, run, ref)


def _unknown_inputs(checkout: Checkout) -> list[Diagnostic]:
    detail = "This plan takes its present value, if it has one. The real plan may change more."
    return [
        Diagnostic(
            severity="warning",
            code=pins.KNOWN_AFTER_APPLY,
            message=f'Its producer\'s Output "{name}" is known only after apply.',
            detail=detail,
        )
        for name in checkout.injected.unknown
    ]


def _providers(s: Services, run: RunRow, capsule: CapsuleRow, checkout: Checkout) -> Providers:
    """Those of the state too: a resource that left the code still needs its provider."""
    required, committed = checkout.graph.constraints, checkout.workdir.committed_lock()
    in_state = map(on_our_registry, checkout.state.providers - required.keys())
    wanted = dict.fromkeys(sorted(in_state), "") | required
    registries.check(s, run, wanted)
    cancelled = run_lifecycle.CancelWatch(s, run.id)
    if runs.plan_options(run).upgrade_providers:
        return s.providers.upgrade(wanted, committed, cancelled)
    return s.providers.choose(wanted, committed, capsule.provider_lock, cancelled)


def _explained(run: RunRow, failure: Failure, checkout: Checkout) -> list[Diagnostic]:
    """Add what OpenTofu cannot know: why a file is unreadable, and how to give a variable."""
    tree, text = checkout.graph.tree, " ".join(map(str, failure.diagnostics))
    named = [tree.obstacle(path) for path in tree.obstacles if path.rpartition("/")[2] in text]
    found = [*named[:5], *failure.diagnostics]
    errors = [str(item) for item in failure.diagnostics if item.severity == "error"]
    later = [
        n for n in checkout.injected.unknown if any(f'attribute named "{n}"' in e for e in errors)
    ]
    if later and all(any(f'attribute named "{n}"' in e for n in later) for e in errors):
        return run_lifecycle.diagnostics_of(pins.known_after_apply(later[0]))
    unset = [item for item in found if item.message == "No value for required variable"]
    said = " ".join(item.detail or "" for item in unset)
    if missing := [v.name for v in checkout.graph.root.variables if f'"{v.name}"' in said]:
        # OpenTofu's own advice is about its command line, which nobody here has.
        ours = lacking(run, variables.Missing(missing))
        return [ours, *(item for item in found if item not in unset)]
    return found
