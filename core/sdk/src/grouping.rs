//! The standard way to group a batch's failures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use crate::{
    Attribution, BatchEntry, DiagnosisKind, FaultClass, Finding, Group, GroupStatus, Location,
    Owner,
};

impl Group {
    /// Groups failures by signature, most frequent first.
    ///
    /// Without a kernel a signature says little more than the class, so such failures stay apart.
    pub fn by_signature(entries: &[BatchEntry], baseline: Option<&[BatchEntry]>) -> Vec<Self> {
        let mut before = baseline.map(failures);
        let mut groups = Vec::new();
        for (signature, alike) in failures(entries) {
            let earlier = before.as_mut().map(|all| all.remove(signature).unwrap_or_default());
            let (named, unnamed): (Vec<_>, Vec<_>) =
                alike.into_iter().partition(|entry| entry.finding.kernel_name.is_some());
            let sets = unnamed.chunks(1).chain((!named.is_empty()).then_some(named.as_slice()));
            groups.extend(sets.filter_map(|set| Self::of(signature, set, earlier.as_deref())));
        }
        let gone = before.into_iter().flatten();
        groups.extend(gone.filter_map(|(signature, set)| Self::of(signature, &[], Some(&set))));
        groups.sort_by_key(|g| (Reverse(g.count), g.kernel_name.is_none()));
        groups
    }

    /// Fills in each group's diagnoses, locations and related kernel. The host does this, whichever
    /// stage made the groups.
    pub fn annotate(groups: &mut [Self], entries: &[BatchEntry]) {
        let findings: HashMap<_, _> = entries.iter().map(|e| (&e.archive, &e.finding)).collect();
        let earlier = groups.iter().filter(|group| group.baseline_count > Some(0));
        // Those that are not seen any more come last, and so win.
        let earlier: HashMap<_, _> = earlier
            .filter_map(|group| Some((group.unnumbered()?, group.kernel_name.clone()?)))
            .collect();
        for group in groups {
            let members = || group.archives.iter().filter_map(|path| findings.get(path).copied());
            let kinds = members().filter_map(|it| Some(it.diagnosis.as_ref()?.kind.as_str()));
            let kinds = most_frequent_first(kinds).into_iter();
            group.diagnoses = kinds.map(|(kind, _)| DiagnosisKind::new(kind.to_owned())).collect();
            group.locations = Location::of(members());
            let key = group.unnumbered().filter(|_| group.status == Some(GroupStatus::New));
            group.related_kernel = key
                .and_then(|key| earlier.get(&key).cloned())
                .filter(|kernel| Some(kernel) != group.kernel_name.as_ref());
        }
    }

    /// TorchInductor numbers its kernels in the order of compilation, which any edit can change.
    fn unnumbered(&self) -> Option<(FaultClass, String)> {
        let (name, number) = self.kernel_name.as_ref()?.trim_end_matches(".kd").rsplit_once('_')?;
        let is_generated = name.starts_with("triton_") && number.parse::<u64>().is_ok();
        is_generated.then(|| (self.fault_class.clone(), name.to_owned()))
    }

    fn of(signature: &str, now: &[&BatchEntry], before: Option<&[&BatchEntry]>) -> Option<Self> {
        let candidates = if now.is_empty() { before? } else { now };
        let best =
            candidates.iter().min_by_key(|entry| (effort(&entry.finding), &entry.archive))?;
        Some(Self {
            signature: signature.to_owned(),
            count: now.len() as u64,
            status: before.map(|before| match (before, now) {
                ([], _) => GroupStatus::New,
                (_, []) => GroupStatus::NotSeen,
                _ => GroupStatus::StillThere,
            }),
            baseline_count: before.map(|before| before.len() as u64),
            outcome: best.finding.outcome,
            fault_class: best.finding.fault_class.clone(),
            kernel_name: best.finding.kernel_name.clone(),
            kernel_demangled: best.finding.kernel_demangled.clone(),
            owner: best.finding.owner,
            example: best.archive.clone(),
            archives: now.iter().map(|entry| entry.archive.clone()).collect(),
            ..Self::default()
        })
    }
}

impl Location {
    /// Where these failures happened, most frequent first.
    pub fn of<'a>(failures: impl IntoIterator<Item = &'a Finding>) -> Vec<Self> {
        let places = failures.into_iter().map(|finding| {
            // Not every fault of a GPU names its node, and a replay's is of another machine.
            let needs_node = finding.gpu_index.is_none() && finding.attempts.is_empty();
            let node = finding.gpu_node.as_ref().filter(|_| needs_node);
            (finding.host.clone(), finding.gpu_index, node.cloned())
        });
        let known = most_frequent_first(places.filter(|place| *place != (None, None, None)));
        let location =
            |((host, gpu_index, gpu_node), count)| Self { host, gpu_index, gpu_node, count };
        known.into_iter().map(location).collect()
    }
}

fn most_frequent_first<T: Ord>(items: impl Iterator<Item = T>) -> Vec<(T, u64)> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts
}

fn failures(entries: &[BatchEntry]) -> BTreeMap<&str, Vec<&BatchEntry>> {
    let mut by_signature = BTreeMap::<_, Vec<_>>::new();
    for entry in entries.iter().filter(|entry| entry.finding.outcome.is_failure()) {
        let Finding { signature, fault_class, .. } = &entry.finding;
        by_signature
            .entry(signature.as_deref().unwrap_or(fault_class.as_str()))
            .or_default()
            .push(entry);
    }
    by_signature
}

/// Less is better: the surest verdict, then the best explained, then the shortest to replay.
fn effort(finding: &Finding) -> impl Ord + use<> {
    let flaky = finding.reproduction.as_ref().is_some_and(|r| r.failures < r.runs);
    (
        finding.kernel_attribution != Some(Attribution::Observed),
        finding.owner == Owner::Unknown,
        flaky,
        finding.diagnosis.as_ref().is_none_or(|diagnosis| diagnosis.allocation.is_none()),
        finding.failing_event_seq.or(finding.archive_events).unwrap_or(u64::MAX),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    fn failure(archive: &str, kernel: Option<&str>) -> BatchEntry {
        let mut finding = Finding::default();
        finding.decide(FaultClass::HANG, Outcome::Hang, Owner::Workload);
        finding.kernel_name = kernel.map(str::to_owned);
        finding.kernel_attribution = kernel.map(|_| Attribution::Observed);
        finding.signature = Some(kernel.map_or("hang".into(), |name| format!("hang:{name}")));
        BatchEntry::new(archive, finding)
    }

    fn counts(groups: &[Group]) -> Vec<(&str, u64)> {
        groups.iter().map(|group| (group.signature.as_str(), group.count)).collect()
    }

    #[test]
    fn only_failures_in_one_kernel_count_as_one_bug() {
        let kernels = [None, Some("a"), Some("z"), None, Some("z")];
        let mut entries = kernels.map(|kernel| failure("x", kernel)).to_vec();
        entries.push(BatchEntry::failed("broken", "unreadable"));
        let groups = Group::by_signature(&entries, None);
        assert_eq!(counts(&groups), [("hang:z", 2), ("hang:a", 1), ("hang", 1), ("hang", 1)]);
        assert!(groups.iter().all(|group| group.status.is_none()));
    }

    #[test]
    fn only_a_renumbered_triton_kernel_is_related_to_the_baselines() {
        let of = |names: [&str; 3]| names.map(|name| failure(name, Some(name)));
        let before = of(["triton_poi_fused_add_7", "triton_poi_fused_mul_8", "gemm_64"]);
        let now = of(["triton_poi_fused_add_9", "triton_poi_fused_div_8", "gemm_128"]);
        let mut groups = Group::by_signature(&now, Some(&before));
        Group::annotate(&mut groups, &now);
        let related =
            groups.iter().filter_map(|g| Some((&*g.example, g.related_kernel.as_deref()?)));
        assert_eq!(Vec::from_iter(related), [("triton_poi_fused_add_9", "triton_poi_fused_add_7")]);
    }

    #[test]
    fn the_example_is_the_surest_failure_and_then_the_earliest() {
        let mut entries = ["inferred", "late", "early"].map(|name| failure(name, Some("k")));
        entries[0].finding.kernel_attribution = Some(Attribution::Inferred);
        for (entry, seq) in entries.iter_mut().zip([1, 900, 20]) {
            entry.finding.failing_event_seq = Some(seq);
        }
        assert_eq!(Group::by_signature(&entries, None)[0].example, "early");
    }

    #[test]
    fn a_baseline_marks_each_group_and_adds_those_that_were_not_seen() {
        let before = [failure("1", Some("gone")), failure("2", Some("old")), failure("3", None)];
        let now = [failure("4", Some("old")), failure("5", Some("fresh"))];
        let groups = Group::by_signature(&now, Some(&before));
        let marks: Vec<_> =
            groups.iter().map(|g| (g.example.as_str(), g.count, g.status.unwrap())).collect();
        use GroupStatus::{New, NotSeen, StillThere};
        assert_eq!(
            marks,
            [("5", 1, New), ("4", 1, StillThere), ("1", 0, NotSeen), ("3", 0, NotSeen)]
        );
    }
}
