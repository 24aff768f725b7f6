//! The projections whose topics refuse writes. Their records wait in the store while everything else goes on.

use crate::engine::Engine;
use crate::log::{Log, LogError, Topic};
use crate::model::Name;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The most probes that are skipped is 2 to this power.
const MOST_STRIKES: u32 = 9;

#[derive(Default)]
struct Record {
    is_parked: bool,
    /// A topic can look sound and still refuse. Each try costs a recovery, so each waits twice as long as the last.
    strikes: u32,
    probes_to_skip: u32,
}

#[derive(Default)]
pub struct Parking(Mutex<HashMap<Name, Record>>);

impl Parking {
    fn records(&self) -> MutexGuard<'_, HashMap<Name, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn holds(&self, name: Name) -> bool {
        self.records().get(&name).is_some_and(|record| record.is_parked)
    }

    pub fn parked(&self) -> Vec<Name> {
        self.records().iter().filter(|(_, record)| record.is_parked).map(|(name, _)| *name).collect()
    }

    /// Parks a projection, if the error is its topic's and not the connection's.
    pub fn blame(&self, name: Name, error: &LogError) {
        use LogError::{Denied, Missing, Refused, WrongTopic};
        if matches!(error, Missing { .. } | Denied(_) | WrongTopic { .. } | Refused { topic: Topic::Projection(_), .. })
        {
            tracing::error!("the projection {name} is parked, and catches up once its topic is mended: {error}");
            let mut records = self.records();
            let record = records.entry(name).or_default();
            let strikes = (record.strikes + 1).min(MOST_STRIKES);
            *record = Record { is_parked: true, strikes, probes_to_skip: (1 << record.strikes) - 1 };
        }
    }

    /// Parks a projection whose topic would refuse, before a transaction finds that out.
    pub fn check(&self, log: &dyn Log, name: Name) -> Result<(), LogError> {
        if self.holds(name) {
            return Ok(());
        }
        let checked = log.check_projection(name).inspect_err(|error| self.blame(name, error));
        if self.holds(name) { Ok(()) } else { checked }
    }

    /// Lets go of those whose topics are mended.
    pub fn probe(&self, log: &dyn Log) {
        for name in self.parked() {
            let is_mended = log.check_projection(name).is_ok();
            let mut records = self.records();
            let record = records.entry(name).or_default();
            if !is_mended {
                // The probe sees this fault, so it can be trusted to see the mend.
                (record.strikes, record.probes_to_skip) = (0, 0);
            } else if record.probes_to_skip > 0 {
                record.probes_to_skip -= 1;
            } else {
                tracing::info!("the projection {name} is catching up");
                record.is_parked = false;
            }
        }
    }

    /// Makes the engine agree.
    pub fn apply(&self, engine: &mut Engine) {
        for projection in engine.projections() {
            let parked = self.holds(projection.name);
            if parked != projection.parked {
                engine.set_parked(projection.name, parked);
            }
        }
    }
}
