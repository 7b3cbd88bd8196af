//! Decides when a chain of calls costs more in round trips than its tab saves.

use onemcp_protocol::APP_SERVER;
use onemcp_protocol::step::Call;
use onemcp_protocol::tab::Report;

use crate::executor::prepared_run::PreparedRun;

const MIN_ROUND_TRIP_MS: u32 = 20;
const MIN_TRIP_COUNT: u32 = 3;
/// The backend repeats the tab's computation, and on a slower engine.
const COMPUTE_WEIGHT: u32 = 4;

#[derive(Default)]
pub(super) struct LinkCost {
    trip_count: u32,
}

impl LinkCost {
    /// Returns `None` if `run` should stay in its tab on any link: it may compute later, or calls the page's tools.
    pub fn for_run(run: &PreparedRun) -> Option<Self> {
        let compiled = &run.program().compiled;
        (!calls_page(run) && !compiled.may_compute && compiled.packages.is_empty()).then(Self::default)
    }

    /// Returns the reason to finish the run on the backend, if `report` gives one.
    pub fn add_report(&mut self, report: &Report) -> Option<String> {
        let is_remote = |(_, call): &(u32, Call)| matches!(call, Call::Tool { .. } | Call::Fetch(_));
        if !report.calls.iter().any(is_remote) {
            return None;
        }
        self.trip_count += 1;
        let (round_trip_ms, link_ms) =
            (report.round_trip_ms, report.round_trip_ms.saturating_mul(self.trip_count));
        let is_chain =
            self.trip_count >= MIN_TRIP_COUNT && link_ms > report.busy_ms.saturating_mul(COMPUTE_WEIGHT);
        (is_chain && round_trip_ms >= MIN_ROUND_TRIP_MS).then(|| {
            format!("the script is a chain of calls, and each round trip to the tab takes {round_trip_ms} ms")
        })
    }
}

/// Returns true if `run` was granted a tool that a page provides.
fn calls_page(run: &PreparedRun) -> bool {
    let grants = run.program().manifest.grants.iter().filter(|grant| grant.server == APP_SERVER);
    let find_provider = |name: &String| run.session().apps().find_provider(run.context().binding(), name);
    grants.flat_map(|grant| &grant.tools).filter_map(find_provider).any(|provider| provider.is_page())
}
