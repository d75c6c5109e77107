//! Where a job failed and what became of its ranks, in words that every format shares.

use hrr_pipe_sdk::{Finding, RankRow, RankState, text};

/// How many runs of ranks a sentence lists.
const LISTED: usize = 12;

pub const STATES: [(RankState, &str); 4] = [
    (RankState::FIRST, "failed first"),
    (RankState::FAILED, "failed"),
    (RankState::FOLLOWED, "only followed"),
    (RankState::QUIET, "quiet"),
];

/// `rank 3 on node2, GPU 0, pid 2967, at 16:03:38`, as far as the logs say.
pub fn place(f: &Finding) -> Option<String> {
    let first = f.ranks.iter().find(|row| row.state == RankState::FIRST);
    let rank = first.filter(|row| row.rank.or(row.local_rank).is_some()).map(name);
    // With a capture, the pid is shown with it.
    let pid = f.pid.filter(|_| f.processes.is_empty()).or(first.and_then(|row| row.pid));
    let parts = [
        rank,
        f.host.as_ref().map(|host| format!("host `{}`", text::clip(host, 80))),
        f.gpu_index.map(|index| format!("GPU {index}")),
        pid.map(|pid| format!("pid {pid}")),
        f.failure_time.as_ref().map(|time| format!("at {}", text::clip(time, 40))),
    ];
    parts.into_iter().flatten().reduce(|all, part| format!("{all}, {part}"))
}

pub fn name(row: &RankRow) -> String {
    match (row.rank, row.local_rank, row.pid) {
        (Some(rank), ..) => format!("rank {rank}"),
        (_, Some(local), _) => format!("local rank {local}"),
        (.., Some(pid)) => format!("pid {pid}"),
        _ => "a process".to_owned(),
    }
}

/// `3 failed first; 0-2 only followed`
pub fn summary(f: &Finding) -> Option<String> {
    let of_state = |(state, words): &(RankState, &str)| {
        let rows: Vec<_> = f.ranks.iter().filter(|row| row.state == *state).collect();
        (!rows.is_empty()).then(|| format!("{} {words}", runs(&rows)))
    };
    let is_telling = f.ranks.len() > 1;
    STATES
        .iter()
        .filter_map(of_state)
        .reduce(|all, one| format!("{all}; {one}"))
        .filter(|_| is_telling)
}

/// `0-2, 5, pid 77`
fn runs(rows: &[&RankRow]) -> String {
    let follows = |a: &&RankRow, b: &&RankRow| a.rank.is_some_and(|it| it.checked_add(1) == b.rank);
    let run = |run: &[&RankRow]| match run {
        [first, .., last] => format!("{}-{}", first.rank.unwrap_or(0), last.rank.unwrap_or(0)),
        _ => {
            run.iter().map(|row| row.rank.map_or_else(|| name(row), |it| it.to_string())).collect()
        }
    };
    let mut shown: Vec<_> = rows.chunk_by(follows).take(LISTED).map(run).collect();
    if let more @ 1.. = rows.chunk_by(follows).skip(LISTED).map(<[_]>::len).sum::<usize>() {
        shown.push(format!("and {more} more"));
    }
    shown.join(", ")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ranks_of_one_state_are_given_as_runs() {
        let state = |rank| if rank == 3 { "first" } else { "followed" };
        let mut ranks: Vec<_> =
            (0..6).map(|rank| json!({ "rank": rank, "state": state(rank) })).collect();
        ranks.push(json!({ "pid": 77, "state": "quiet" }));
        let finding = serde_json::from_value(json!({ "ranks": ranks })).unwrap();
        assert_eq!(
            summary(&finding).unwrap(),
            "3 failed first; 0-2, 4-5 only followed; pid 77 quiet"
        );
    }
}
