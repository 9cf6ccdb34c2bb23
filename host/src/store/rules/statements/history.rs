//! The statements that read runs for a history. All take the namespace as `P1`.

use super::statements;
use crate::store::schema::*;
use crate::store::statement::*;

/// Selects what `calls::history::lifespan` reads.
fn lifespans(runs: Range) -> Select {
    runs.select("handler created_at status updated_at")
}

/// Reads `P3` runs, from the key `P2` on.
fn page(runs: Range) -> Select {
    lifespans(runs.from([P2]).limit(P3)).and("key")
}

fn ended_late() -> Range {
    RUNS.by("runs_ended_late").at([P1]).from([P2])
}

statements! {
    LIFESPANS_BY_NAMESPACE = page(RUNS.by("runs_by_namespace").at([P1]));
    LIFESPANS_BY_HANDLER = page(RUNS.by("runs_by_handler").at([P1, P4]));
    LATE_END_AFTER = ended_late().skip(P3).limit(1).select("updated_at");
    LIFESPANS_ENDED_LATE = lifespans(
        ended_late().up_to([P3]).only(col("key").less(P4)).only(if_given(P5, |handler| col("handler").is(handler)))
    );
}
