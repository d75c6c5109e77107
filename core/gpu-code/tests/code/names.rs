use hrr_pipe_gpu_code::{demangle, shortened};

#[test]
fn suffixes_are_dropped_and_plain_names_are_not_demangled() {
    for suffix in ["", ".kd", ".intern.14ab", ".intern.14ab.kd"] {
        assert_eq!(demangle(&format!("_Z5scalePfi{suffix}")).unwrap(), "scale(float*, int)");
    }
    assert_eq!(["f", "Cijk_Alik", "_Z", "_Z9cut"].map(demangle), [None, None, None, None]);
}

#[test]
fn a_hostile_name_is_given_up_on() {
    for nested in ["P", "1aI", "PF", "N1aIL_Z"] {
        assert_eq!(demangle(&format!("_Z1f{}i", nested.repeat(2000))), None);
    }
    // Each parameter names the one before it twice.
    let doubling: String =
        ('0'..='9').chain('A'..='Z').map(|n| format!("S_IS{n}_S{n}_E")).collect();
    assert_eq!(demangle(&format!("_Z1f1aIiiE{doubling}")), None);
    assert!(demangle(&format!("_Z1f1aIiiE{}", &doubling[..30])).is_some());
}

#[test]
fn only_names_over_120_bytes_are_shortened() {
    assert_eq!(shortened(&"a".repeat(120)).len(), 120);
    let (head, tail) = ("h".repeat(96), "t".repeat(21));
    assert_eq!(shortened(&format!("{head}mmmm{tail}")), format!("{head}...{tail}"));
    assert!(shortened(&"é".repeat(99)).contains("...\u{fffd}é"));
}
