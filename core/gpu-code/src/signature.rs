//! A kernel's parameter types, which only its name records.

use crate::demangle;

/// The type of each parameter, such as `float const*`. `None` if the name has no signature or the
/// types cannot be told apart for certain.
pub fn parameter_types(symbol: &str) -> Option<Vec<String>> {
    let is_mangled = symbol.starts_with("_Z");
    let signature = if is_mangled { demangle(symbol)? } else { symbol.to_owned() };
    let signature = signature.split(" [clone ").next()?;
    let list = last_parentheses(signature)?;
    if list.contains("...") || (is_mangled && has_decorated_pack(symbol)) {
        return None;
    }
    let types = split(list)?.into_iter().map(str::trim).filter(|name| !name.is_empty());
    Some(types.map(str::to_owned).collect())
}

/// The demangler spells `T*...` of int and float as `int, float*`, and gets only a bare `T...` right.
/// A pack starts with `J`, its expansion with `Dp`, and a template parameter with `T`.
fn has_decorated_pack(symbol: &str) -> bool {
    let Some((_, rest)) = symbol.split_once('J') else { return false };
    rest.split("Dp").skip(1).any(|pattern| !pattern.starts_with('T'))
}

/// Searched from the end, since lambdas and anonymous namespaces put parentheses in the name too.
fn last_parentheses(signature: &str) -> Option<&str> {
    let body = signature.strip_suffix(')')?;
    let mut depth = 0_usize;
    for (at, character) in body.char_indices().rev() {
        match character {
            ')' => depth += 1,
            '(' if depth == 0 => return body.get(at + 1..),
            '(' => depth -= 1,
            _ => {}
        }
    }
    None
}

/// Cuts at the commas outside all brackets. `None` if they do not pair up.
fn split(list: &str) -> Option<Vec<&str>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    let (mut brackets, mut angles) = (0_usize, 0_usize);
    for (at, character) in list.char_indices() {
        let (before, after) = list.split_at_checked(at)?;
        match character {
            '(' | '[' | '{' => brackets += 1,
            ')' | ']' | '}' => brackets = brackets.checked_sub(1)?,
            _ if brackets > 0 => {}
            '<' | '>' if is_operator(before, after) => {}
            '<' => angles += 1,
            '>' => angles = angles.checked_sub(1)?,
            ',' if angles == 0 => {
                parts.push(before.get(start..)?);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(list.get(start..)?);
    (brackets == 0 && angles == 0).then_some(parts)
}

/// Whether the angle that starts `after` belongs to `operator<`, or to an expression such as
/// `(1)<<(2)`, whose operands are always in parentheses.
fn is_operator(before: &str, after: &str) -> bool {
    const SIGNS: [char; 4] = ['<', '>', '=', '-'];
    let before = before.trim_end_matches(SIGNS);
    let is_operand = before.ends_with(')') && !before.ends_with("operator()");
    before.ends_with("::operator") || is_operand && after.trim_start_matches(SIGNS).starts_with('(')
}
