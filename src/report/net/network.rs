//! What both kinds of report say of their network.

use crate::job::RunInfo;
use crate::net::info::NetworkInfo;
use crate::report::Summary;

pub fn summarise(run: &RunInfo, network: &NetworkInfo, summary: &mut Summary) {
    summary.fact("net", network.net.as_str());
    summary.fact("precision", network.precision.to_string());
    if let Some(family) = network.kernels.get("kernel_family") {
        summary.fact("kernels", family.as_str());
    }
    summary.fact("data", network.data_kind.as_str());
    network.classes.iter().for_each(|&classes| summary.fact("classes", classes));
    summary.fact("train_images", network.data_size);
    run.history.iter().filter(|line| line.contains("kernels")).for_each(|change| summary.note(change));
    if network.is_synthetic() {
        summary.note("the images are synthetic: these figures say nothing about CIFAR-10");
    }
}

/// For a figure's title.
pub fn subject(network: &NetworkInfo) -> String {
    let kind = if network.is_synthetic() { "synthetic " } else { "" };
    format!("{} on {} {kind}images", network.net, network.data_size)
}
