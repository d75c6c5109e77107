//! The stages that lead up to a replay.

use hrr_pipe_host::Pipeline;
use hrr_pipe_sdk::wire::Prepared;
use hrr_pipe_sdk::{Case, Devices, FaultClass, Finding, Outcome, Plan, Role, Slot, Stop};

use super::halt::Halt;
use super::lease::Lease;
use crate::error::{Error, check_interrupt};
use crate::input::OpenInput;
use crate::observer::Observer;
use crate::troubles::Troubles;

/// The preparation of one case.
pub(super) struct Preparation<'a> {
    pub pipeline: &'a mut Pipeline,
    pub observer: &'a dyn Observer,
    pub troubles: &'a mut Troubles,
    /// The reasons why there is no plan.
    pub halts: Vec<Halt>,
}

impl Preparation<'_> {
    /// Fills the case's slots, up to the plan if there is one.
    pub fn plan(
        &mut self,
        input: &mut OpenInput,
        case: &mut Case,
        lease: &mut Lease,
    ) -> Result<Option<Plan>, Error> {
        // Both run whatever the other says, so that a user learns of all that is missing at once.
        self.run_role(Role::Discover, case)?;
        self.select(case, lease)?;
        for role in [Role::Preflight, Role::Replay] {
            if self.halts.is_empty() {
                self.run_role(role, case)?;
            }
        }
        if !self.halts.is_empty() {
            return Ok(None);
        }
        let plan = case.slots.get().map_err(|stop| self.reject(Role::Replay, stop));
        let Ok(Some(plan)) = plan else { return Ok(None) };
        let unpacked = input.unpack_for_replay(self.pipeline, self.observer);
        check_interrupt()?;
        Ok(unpacked.map(|()| plan).map_err(|stop| self.reject(Role::Open, stop)).ok())
    }

    /// Selects and locks. After a wait it selects again, since the free memory has changed.
    fn select(&mut self, case: &mut Case, lease: &mut Lease) -> Result<(), Error> {
        let (before, mut turn) = (case.clone(), None);
        loop {
            self.run_role(Role::Select, case)?;
            if !self.halts.is_empty() || !case.slots.has(Devices::NAME) {
                return Ok(());
            }
            let acquired = case.slots.need::<Devices>().and_then(|mut devices| {
                let acquired = lease.acquire(&mut devices, &mut turn, self.observer)?;
                if acquired {
                    case.slots.put(&devices)?;
                    case.finding.devices = devices.candidates;
                }
                Ok(acquired)
            });
            check_interrupt()?;
            match acquired {
                Ok(true) => return Ok(()),
                Ok(false) => *case = before.clone(),
                Err(stop) => {
                    self.reject(Role::Select, stop);
                    return Ok(());
                }
            }
        }
    }

    /// The last stage of `role` gave something that cannot be acted on.
    fn reject(&mut self, role: Role, stop: Stop) {
        let stage = self.pipeline.of_role(role).next_back();
        let (id, title) =
            stage.map_or((role.to_string(), "runner".into()), |s| (s.id().into(), s.title()));
        match &stop {
            Stop::Skip { reason, .. } if role == Role::Select => {
                self.troubles.skipped.push((role, reason.clone()));
            }
            _ => self.troubles.fail(format!("{title} failed: {stop}")),
        }
        self.halts.push(Halt { stage: id, stop });
    }

    fn run_role(&mut self, role: Role, case: &mut Case) -> Result<(), Error> {
        let mut promised: Vec<String> = Vec::new();
        for stage in self.pipeline.stages_mut() {
            let info = stage.info();
            // A second selector may build on the choice of the first, without saying so.
            let refined = info.gives.iter().filter(|_| !self.halts.is_empty());
            let awaited = info.uses.iter().chain(refined).filter(|slot| promised.contains(slot));
            let lacking =
                info.needs.iter().chain(awaited).find(|slot| !case.slots.has(slot)).cloned();
            promised.extend(info.gives.iter().cloned());
            if info.role != role || (lacking.is_some() && !self.halts.is_empty()) {
                continue;
            }
            let stop = match lacking {
                Some(slot) => Some(Stop::skip(
                    format!(
                        "The stage `{}` needs the slot `{slot}`, which was not given.",
                        stage.id()
                    ),
                    "",
                )),
                None => match stage.prepare(case) {
                    Ok(Prepared { case: amended, .. }) if has_verdict(&amended.finding) => {
                        Some(Stop::fail("it gave a verdict with no log; only a block can do that"))
                    }
                    Ok(Prepared { case: amended, stop }) => {
                        *case = amended;
                        stop
                    }
                    Err(stop) => Some(stop),
                },
            };
            check_interrupt()?;
            let Some(stop) = stop else { continue };
            match &stop {
                Stop::Confirm { reason } if self.observer.confirm(reason) => continue,
                Stop::Confirm { reason } => return Err(Error::NotConfirmed(reason.clone())),
                Stop::Block { class, reason, .. } => {
                    self.troubles.blocks.push((class.clone(), reason.clone()))
                }
                Stop::Skip { reason, .. } if stage.optional => {
                    case.finding
                        .note(format!("The optional {} was skipped. {reason}", stage.title()));
                    continue;
                }
                Stop::Skip { reason, .. } => self.troubles.skipped.push((role, reason.clone())),
                failure => {
                    self.troubles.stage_failed(stage, failure);
                    if stage.optional {
                        continue;
                    }
                }
            }
            self.halts.push(Halt { stage: stage.id().to_owned(), stop });
        }
        Ok(())
    }
}

fn has_verdict(finding: &Finding) -> bool {
    (finding.outcome, &finding.fault_class) != (Outcome::Unknown, &FaultClass::UNKNOWN)
        || finding.kernel_name.is_some()
}
