//! Text from an archive, as C++ that can mean nothing but that text.

const LONGEST_COMMENT: usize = 300;
const LONGEST_NAME: usize = 40;

/// A line comment. A backslash, or the trigraph for one, would pull the next line into it.
pub(super) fn comment(text: &str) -> String {
    let is_plain = |c: char| (c == ' ' || c.is_ascii_graphic()) && c != '\\' && c != '?';
    let plain = text.chars().take(LONGEST_COMMENT).map(|c| if is_plain(c) { c } else { '_' });
    format!("// {}", String::from_iter(plain))
}

/// A string literal. An octal escape ends after three digits, whatever follows it.
pub(super) fn literal(bytes: &[u8]) -> String {
    let spell = |&byte: &u8| match byte {
        b'_' | b'.' | b'/' | b'-' => char::from(byte).to_string(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", String::from_iter(bytes.iter().map(spell)))
}

/// The end of an identifier, from the last part of a qualified name.
pub(super) fn identifier(name: &str) -> String {
    let last = name.rsplit("::").next().unwrap_or_default();
    last.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').take(LONGEST_NAME).collect()
}

/// The lines of some statements, one level deeper.
pub(super) fn indent(statements: &[String]) -> String {
    statements.iter().flat_map(|it| it.lines()).flat_map(|line| ["  ", line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_ends_its_comment_or_its_literal() {
        assert_eq!(comment("a\nb\r\u{202e}??/\\"), "// a_b____/_");
        assert_eq!(literal(b"k\"1\\\n\xff"), r#""k\0421\134\012\377""#);
        assert_eq!(identifier("at::native::f();x"), "fx");
    }
}
