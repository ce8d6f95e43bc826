//! What a process and its children use, from `/proc`.

use std::fs;

/// User and system time, with that of the children that have ended.
pub fn cpu_seconds(process: u32) -> f64 {
    let stat = read(process, "stat");
    let ticks: f64 = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .skip(11)
        .take(4)
        .flat_map(str::parse::<f64>)
        .sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

/// The same to the nanosecond, but only of the threads that it has now.
pub fn running_seconds(process: u32) -> f64 {
    let nanoseconds = |text: String| text.split(' ').next()?.parse::<f64>().ok();
    of_threads(process, "schedstat").filter_map(nanoseconds).sum::<f64>() / 1e9
}

/// The larger of its resident peak so far and, if it has children now, the proportional size of them all.
pub fn peak_mebibytes(process: u32) -> f64 {
    let children = Vec::from_iter(of_threads(process, "children")).join(" ");
    let children: Vec<u32> = children.split_whitespace().flat_map(str::parse).collect();
    let family =
        if children.is_empty() { 0.0 } else { children.into_iter().chain([process]).map(proportional_mebibytes).sum() };
    mebibytes(&read(process, "status"), "VmHWM:").max(family)
}

pub fn proportional_mebibytes(process: u32) -> f64 {
    mebibytes(&read(process, "smaps_rollup"), "Pss:")
}

/// What is resident now, apart from code.
pub fn data_mebibytes(process: u32) -> f64 {
    mebibytes(&read(process, "status"), "RssAnon:")
}

pub fn hardware() -> String {
    let [processors, memory] =
        ["cpuinfo", "meminfo"].map(|file| fs::read_to_string(format!("/proc/{file}")).unwrap_or_default());
    let model = processors
        .lines()
        .find_map(|line| line.strip_prefix("model name"))
        .unwrap_or_default()
        .trim_start_matches(['\t', ':', ' ']);
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    format!("{cores} cores of {model} with {:.0} GiB", mebibytes(&memory, "MemTotal:") / 1024.0)
}

fn read(process: u32, file: &str) -> String {
    fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

fn of_threads(process: u32, file: &str) -> impl Iterator<Item = String> {
    let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    threads.flat_map(move |thread| fs::read_to_string(thread.path().join(file)))
}

fn mebibytes(text: &str, key: &str) -> f64 {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.split_whitespace().next()?.parse::<f64>().ok())
        .unwrap_or_default()
        / 1024.0
}
