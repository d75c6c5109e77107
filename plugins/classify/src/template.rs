//! Texts with holes: `{name}` is a value, `{a+b-1}` a sum, and `[[ ... ]]` is left out unless every
//! value in it is known.

/// The text with its holes filled. None if a value outside `[[ ]]` is unknown.
pub(crate) fn fill(template: &str, value: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut text = String::new();
    let mut rest = template;
    while let Some((plain, optional, after)) = enclosed(rest, "[[", "]]") {
        text += &fill_all(plain, value)?;
        text += &fill_all(optional, value).unwrap_or_default();
        rest = after;
    }
    Some(text + &fill_all(rest, value)?)
}

/// The values that the text asks for and that are not `known`.
pub(crate) fn unknown_names(template: &str, known: impl Fn(&str) -> bool) -> Vec<&str> {
    let (mut unknown, mut rest) = (Vec::new(), template);
    while let Some((_, hole, after)) = enclosed(rest, "{", "}") {
        let terms = hole.split(['+', '-']).filter(|_| !known(hole));
        let terms = terms.skip(usize::from(hole.starts_with('-')));
        unknown.extend(terms.filter(|term| term.parse::<i64>().is_err() && !known(term)));
        rest = after;
    }
    unknown
}

fn fill_all(template: &str, value: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut text = String::new();
    let mut rest = template;
    while let Some((plain, hole, after)) = enclosed(rest, "{", "}") {
        text += plain;
        text += &value(hole).or_else(|| Some(sum(hole, value)?.to_string()))?;
        rest = after;
    }
    Some(text + rest)
}

fn sum(terms: &str, value: &dyn Fn(&str) -> Option<String>) -> Option<i64> {
    terms.replace('-', "+-").split('+').try_fold(0_i64, |total, term| {
        let (sign, name) = term.strip_prefix('-').map_or((1, term), |name| (-1, name));
        let number: i64 = name.parse().ok().or_else(|| value(name)?.parse().ok())?;
        total.checked_add(number.checked_mul(sign)?)
    })
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str, &'a str)> {
    let (before, rest) = text.split_once(open)?;
    let (inside, after) = rest.split_once(close)?;
    Some((before, inside, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(template: &str) -> Option<String> {
        fill(template, &|name| match name {
            "status" => Some("139".to_owned()),
            "name" => Some("{status}[[x]]".to_owned()),
            _ => None,
        })
    }

    #[test]
    fn an_unknown_value_drops_its_optional_part_or_else_the_whole() {
        assert_eq!(filled("exit[[ {status}]][[ at {line}]].").unwrap(), "exit 139.");
        assert_eq!(filled("at {line}"), None);
    }

    #[test]
    fn sums_are_worked_out_and_values_are_never_read_as_templates() {
        assert_eq!(filled("{status-128+1} {name}").unwrap(), "12 {status}[[x]]");
    }
}
