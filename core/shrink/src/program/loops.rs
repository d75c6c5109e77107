//! Folds statements that repeat into loops.

use std::cmp::Reverse;

use super::text::indent;

const LONGEST_BODY: usize = 64;
const FEWEST_TURNS: usize = 3;

/// Folding the result again finds the loops around loops.
pub(super) fn fold(statements: Vec<String>) -> Vec<String> {
    let (mut folded, mut rest) = (Vec::new(), &statements[..]);
    while let Some(first) = rest.first() {
        let turns = |length| rest.chunks(length).take_while(|it| *it == &rest[..length]).count();
        let loops = (1..=LONGEST_BODY.min(rest.len())).map(|length| (length, turns(length)));
        let best = loops
            .filter(|&(_, turns)| turns >= FEWEST_TURNS)
            .min_by_key(|&(length, turns)| Reverse(length * (turns - 1)));
        let (length, turns) = best.unwrap_or((1, 1));
        folded.push(match turns {
            1 => first.clone(),
            _ => format!("for (int i = 0; i < {turns}; i++) {{\n{}}}", indent(&rest[..length])),
        });
        rest = &rest[length * turns..];
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_become_loops_and_the_rest_keeps_its_order() {
        let folded = fold("xababababay".chars().map(String::from).collect());
        assert_eq!(folded, ["x", "for (int i = 0; i < 4; i++) {\n  a\n  b\n}", "a", "y"]);
    }
}
