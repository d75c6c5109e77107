use hrr_pipe_analysis::Summary;
use hrr_pipe_archive::{Basis, Numbering};
use hrr_pipe_doubles::{Archive, End, Ids};

use crate::{Written, process, varied};

fn detected(format: u16, ids: Ids) -> &'static str {
    let root = tempfile::tempdir().unwrap();
    let mut writer = Archive::new(root.path(), format).with_ids(ids).process(1);
    varied(&mut writer);
    let summary = Summary::read(&process(&writer.finish(End::Torn)), None).unwrap();
    assert_eq!((summary.version, summary.events, summary.graph_launches), (Some(format), 16, 1));
    assert_eq!(summary.kernels, [("first".to_owned(), 2), ("second".to_owned(), 1)]);
    let (numbering, basis) = summary.numbering.unwrap();
    assert_eq!(basis, Basis::Detected);
    numbering.name()
}

#[test]
fn every_format_is_read_with_its_usual_ids() {
    let found: Vec<_> = (5..=16).map(|format| detected(format, Ids::Of(format))).collect();
    let expected = "v5 v6_v7 v6_v7 v8 v9_v10 v9_v10 v11 v12_v13 v12_v13 v14 v15 v16";
    assert_eq!(found.join(" "), expected);
    assert_eq!([detected(3, Ids::V3), detected(4, Ids::V4a)], ["v3b", "v4a"]);
}

#[test]
fn the_records_outrank_the_version() {
    assert_eq!([detected(4, Ids::V4b), detected(4, Ids::V4c)], ["v4b", "v4c"]);
    assert_eq!([detected(6, Ids::V4c), detected(7, Ids::Of(8))], ["v4c", "v8"]);
    assert_eq!(detected(15, Ids::Of(16)), "v16");
}

#[test]
fn a_later_format_is_read_by_the_ids_that_never_move() {
    assert_eq!(detected(19, Ids::Of(19)), "common");
    let caveats = Written::new(19, End::Clean, varied).summary().caveats(None).join(" ");
    assert!(caveats.contains("newer than 16") && caveats.contains("not decoded: 563"), "{caveats}");
}

#[test]
fn ids_that_fit_no_table_give_counts_and_no_claims() {
    let written = Written::clean(|p| (p.raw(215, &[0; 5]), p.raw(308, &[0; 9]), p.raw(900, &[])));
    let summary = written.summary();
    assert!(summary.numbering.is_none());
    assert_eq!((summary.events, summary.launches, summary.peak_bytes()), (3, 0, None));
    let forced = Summary::read(&written.process(), Numbering::named("v8")).unwrap();
    assert_eq!((forced.launches, forced.malformed), (1, 2));
}

#[test]
fn a_few_odd_records_do_not_unseat_the_table() {
    let summary = Written::clean(|p| {
        (0..50).for_each(|_| _ = p.call("hipMalloc", &[0; 3]));
        p.call("hipFree", &[0; 40]);
        p.launch("k")
    })
    .summary();
    assert_eq!((summary.numbering.unwrap().0.name(), summary.malformed), ("v8", 50));
}

#[test]
fn with_no_telling_record_the_usual_table_is_a_stated_guess() {
    let summary = Written::clean(|p| p.raw(0, &[0; 7])).summary();
    assert_eq!(summary.numbering.unwrap().1, Basis::Assumed);
    assert!(summary.caveats(None)[0].contains("a guess"));
}

#[test]
fn each_table_has_its_length() {
    let length = |name| Numbering::named(name).unwrap().apis().len();
    let lengths: Vec<_> = Numbering::names().into_iter().map(length).collect();
    assert_eq!(
        lengths,
        [529, 546, 551, 552, 553, 553, 554, 556, 557, 558, 559, 562, 566, 567, 544]
    );
}
