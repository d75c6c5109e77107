//! Orders the stages, and checks that they fit together.

use std::path::Path;

use hrr_pipe_sdk::{Problem, Role, text};

use super::file::Declared;
use crate::offer::Offer;

/// A stage, with the plugin's description of it.
pub(super) type Offered<'a> = (Declared, &'a Offer);

/// Moves each stage that has an `after` behind that stage, and behind its earlier followers.
pub(super) fn order(declared: Vec<Declared>, problems: &mut Vec<Problem>) -> Vec<Declared> {
    let ids: Vec<_> = declared.iter().map(|stage| stage.id.value.as_str()).collect();
    let leaders: Vec<Option<usize>> = declared
        .iter()
        .map(|stage| {
            let after = stage.after.as_ref()?;
            let leader = ids.iter().position(|id| *id == after.value);
            if leader.is_none() {
                let hint = text::suggest(&after.value, ids.iter().copied());
                let message = format!("there is no stage `{}` to come after; {hint}", after.value);
                problems.push(Problem::at(&after.place, message));
            }
            leader
        })
        .collect();

    // A stage's key is its line of leaders, first to last, and such keys sort as wanted.
    let mut keys = Vec::new();
    for (at, stage) in declared.iter().enumerate() {
        let mut line = vec![at];
        while let Some(leader) = line.last().and_then(|&last| leaders[last]) {
            if line.contains(&leader) {
                if let Some(after) = stage
                    .after
                    .as_ref()
                    .filter(|_| leader == at && line.iter().all(|&other| other >= at))
                {
                    let chain: Vec<_> = line.iter().chain([&at]).map(|&at| ids[at]).collect();
                    let message = format!("`after` goes in a circle: {}", chain.join(" -> "));
                    problems.push(Problem::at(&after.place, message));
                }
                break;
            }
            line.push(leader);
        }
        line.reverse();
        keys.push(line);
    }
    let mut keyed: Vec<_> = keys.into_iter().zip(declared).collect();
    keyed.sort_by(|a, b| a.0.cmp(&b.0));
    keyed.into_iter().map(|(_, stage)| stage).collect()
}

/// Sorts the ordered stages by phase, and returns the phase of each. An `after` cannot put a stage
/// behind one of a later role, except a classifier behind the diagnosis.
pub(super) fn phases(stages: &mut Vec<Offered>, problems: &mut Vec<Problem>) -> Vec<Role> {
    let mut phases: Vec<Role> = Vec::new();
    for (stage, offer) in stages.iter() {
        let leader = stage.after.as_ref().and_then(|after| {
            let at = stages.iter().position(|(other, _)| other.id.value == after.value)?;
            Some((after, *phases.get(at)?))
        });
        phases.push(match (offer.info.role, leader) {
            (Role::Classify, Some((_, Role::Diagnose))) => Role::Diagnose,
            (role, Some((after, later))) if later > role => {
                let (id, leader) = (&stage.id.value, &after.value);
                let message = format!(
                    "`{id}` cannot come after `{leader}`, because {role} stages run before {later} stages"
                );
                problems.push(Problem::at(&after.place, message));
                role
            }
            (role, _) => role,
        });
    }
    let mut phased: Vec<_> = phases.into_iter().zip(stages.drain(..)).collect();
    phased.sort_by_key(|(phase, _)| *phase);
    (phases, *stages) = phased.into_iter().unzip();
    phases
}

/// The roles that every run needs are there, and each slot is given before it is needed.
pub(super) fn roles_and_slots(pipeline: &Path, stages: &[Offered], problems: &mut Vec<Problem>) {
    let of_role = |role| stages.iter().filter(move |(_, offer)| offer.info.role == role);
    for role in [Role::Merge, Role::Report] {
        if of_role(role).next().is_none() {
            let message = format!("has no {role} stage; add one, or `extends = \"offline.toml\"`");
            problems.push(Problem::at(pipeline.display().to_string(), message));
        }
    }
    for role in [Role::Open, Role::Merge] {
        if let [(first, _), (second, _), ..] = of_role(role).collect::<Vec<_>>()[..] {
            let message = format!(
                "a pipeline has one {role} stage; to replace it, give this one the id `{}`",
                first.id.value
            );
            problems.push(Problem::at(&second.name.place, message));
        }
    }

    for (at, (stage, offer)) in stages.iter().enumerate() {
        for slot in &offer.info.needs {
            let gives = |(_, offer): &&Offered| offer.info.gives.contains(slot);
            if stages[..at].iter().any(|earlier| gives(&earlier)) {
                continue;
            }
            let cause = match stages[at + 1..].iter().find(gives) {
                Some((later, _)) => format!("`{}` gives only later", later.id.value),
                None => "no stage gives; add one that does, or remove this one".to_owned(),
            };
            let message = format!("`{}` needs the slot `{slot}`, which {cause}", stage.id.value);
            problems.push(Problem::at(&stage.name.place, message));
        }
    }
}
