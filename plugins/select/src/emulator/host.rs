//! The CPU cores and the memory that emulators share.

use std::path::Path;

/// The ids of as many cores as this process can keep busy. Real ids, unlike a count, keep jobs that
/// a scheduler pinned to different cores from waiting for each other.
pub fn cores() -> Vec<usize> {
    let count = std::thread::available_parallelism().map_or(1, usize::from);
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    list.and_then(|list| first_of(list, count)).unwrap_or_else(|| (0..count).collect())
}

/// In bytes.
pub fn free_memory(root: &Path) -> Option<u64> {
    let info = std::fs::read_to_string(root.join("proc/meminfo")).ok()?;
    let value = info.lines().find_map(|line| line.strip_prefix("MemAvailable:"))?;
    value.trim().strip_suffix(" kB")?.parse::<u64>().ok()?.checked_mul(1024)
}

/// The first `count` of a list such as `0-3,8`.
fn first_of(list: &str, count: usize) -> Option<Vec<usize>> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let ranges = list.trim().split(',').map(range).collect::<Option<Vec<_>>>()?;
    Some(ranges.into_iter().flatten().take(count).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_ranges_is_read_up_to_the_count() {
        assert_eq!(first_of("\t4-5,8,10-63", 4), Some(vec![4, 5, 8, 10]));
        assert_eq!(first_of("", 4), None);
    }
}
