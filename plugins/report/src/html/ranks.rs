//! A job's ranks as a picture, a cell for each, and those that failed as a table.

use hrr_pipe_sdk::{Finding, RankRow, RankState};
use maud::{Markup, html};

use super::parts::{left_out, table, word};
use crate::ranks::{STATES, name};

/// With more ranks, a cell stands for a run of them and shows the gravest state.
const MAX_CELLS: usize = 512;
const MAX_ROWS: usize = 16;

pub fn render(f: &Finding) -> Option<Markup> {
    f.ranks.get(1)?;
    let each = f.ranks.len().div_ceil(MAX_CELLS);
    let mut troubled: Vec<_> = f.ranks.iter().filter(|row| row.state != RankState::QUIET).collect();
    troubled.sort_by_key(|row| gravity(row));
    let row = |row: &&RankRow| {
        let line = row.source.as_ref().zip(row.line).map(|(log, line)| format!("{log}:{line}"));
        let host = html! { @if let Some(host) = &row.host { (host) } };
        let cells = [
            word(Some(name(row))),
            word(Some(state(row).1)),
            host,
            word(row.pid),
            html! { code { (line.unwrap_or_default()) } },
        ];
        ((row.state == RankState::FIRST).then_some("marked"), cells)
    };
    Some(html! {
        figure {
            div.ranks { @for rows in f.ranks.chunks(each) { (cell(rows)) } }
            figcaption.ranks {
                @for (state, words) in &STATES { span class=(state.as_str()) { (words) } }
            }
        }
        @if !troubled.is_empty() {
            (table(["Process", "State", "Host", "Pid", "Shown at"], troubled.iter().take(MAX_ROWS).map(row)))
            (left_out(troubled.len().saturating_sub(MAX_ROWS)))
        }
    })
}

/// The least is the gravest. A state of a later release counts as quiet.
fn gravity(row: &RankRow) -> usize {
    STATES.iter().position(|(state, _)| *state == row.state).unwrap_or(STATES.len() - 1)
}

fn state(row: &RankRow) -> (RankState, &'static str) {
    STATES[gravity(row)].clone()
}

fn cell(rows: &[RankRow]) -> Markup {
    let Some(row) = rows.iter().min_by_key(|row| gravity(row)) else { return html! {} };
    let (state, words) = state(row);
    let others = (rows.len() > 1).then(|| format!(", among {} ranks", rows.len()));
    html! {
        span class=(state.as_str()) title={ (name(row)) " " (words) (others.unwrap_or_default()) } {
            (row.rank.or(row.local_rank).or(row.pid).unwrap_or(0))
        }
    }
}
