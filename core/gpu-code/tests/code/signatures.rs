use hrr_pipe_gpu_code::parameter_types;

#[test]
fn types_are_split_only_at_the_signatures_own_commas() {
    let cases: [(&str, &[&str]); 9] = [
        ("_Z11gather_rowsPfPKiPKfi", &["float*", "int const*", "float const*", "int"]),
        ("_Z5scaleIdLi4EEv4ViewT_.kd", &["View", "double"]),
        ("_Z4packIJiPfEEvcDpT_", &["char", "int", "float*"]),
        ("_Z4packIJEEvcDpT_", &["char"]),
        ("_Z4nonev", &[]),
        ("_Z4fillPi.intern.9f3a", &["int*"]),
        (
            "_ZN12_GLOBAL__N_14anonE4PairIiS0_IfcEEPFvifEPA3_i",
            &["Pair<int, Pair<float, char> >", "void (*)(int, float)", "int (*) [3]"],
        ),
        ("_Z4eachIZ4hostifEUliiE_EviT_", &["int", "host(int, float)::{lambda(int, int)#1}"]),
        (
            "_Z3cmpILi3EEv4FlagIXltT_Li2EEE3NumIXrsT_Li1EEES0_IXgtT_Li2EEEi",
            &["Flag<(3)<(2)>", "Num<(3)>>(1)>", "Flag<((3)>(2))>", "int"],
        ),
    ];
    for (symbol, types) in cases {
        assert_eq!(parameter_types(symbol).expect(symbol), types);
    }
}

#[test]
fn no_types_are_guessed() {
    for symbol in ["histogram", "f(int", "_ZN12_GLOBAL__N_15tableE", "_Z4packIJifEEvDpPT_"] {
        assert_eq!(parameter_types(symbol), None, "{symbol}");
    }
}
