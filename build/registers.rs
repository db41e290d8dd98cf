//! The register counts that `setmaxnreg` assumes.
//!
//! A `wgmma` kernel's warpgroups trade registers within what the block was given at its launch. If ptxas gives each
//! thread fewer than the tile's line says, a warpgroup waits for ever for registers that do not exist.

/// One complaint for each `wgmma` kernel in ptxas's report that lacks the count which `source` lists for its tile.
pub fn mismatches(source: &str, report: &str) -> Vec<String> {
    let tiles: Vec<(String, u32)> = source.lines().filter_map(tile).collect();
    let mismatch = |entry: &str| {
        let kernel = entry.split('\'').next()?;
        let used: Option<u32> = entry.split("Used ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
        let is_weights = kernel.starts_with("weights");
        let name = if is_weights { kernel } else { kernel.split_once('_')?.1 };
        let assumed = tiles.iter().find(|(listed, _)| listed == name).map(|(_, registers)| *registers);
        match (used, assumed) {
            (Some(used), Some(assumed)) if used == assumed => None,
            (Some(used), Some(assumed)) => {
                Some(format!("wgmma_{kernel} has {used} registers, and setmaxnreg assumes {assumed}"))
            }
            _ => Some(format!("the register count of wgmma_{kernel} cannot be checked")),
        }
    };
    let entries: Vec<&str> = report.split("Compiling entry function 'wgmma_").skip(1).collect();
    if entries.is_empty() && !tiles.is_empty() {
        return vec!["ptxas's report names no wgmma kernel".into()];
    }
    entries.into_iter().filter_map(mismatch).collect()
}

/// The end of the kernel's name and its registers, from a line such as `TILE(wgmma, weights, 64, 4, 4, 8, 4, 128)`.
fn tile(line: &str) -> Option<(String, u32)> {
    let arguments = line.split_once("wgmma,")?.1.split(')').next()?;
    let numbers: Vec<u32> = arguments.split(',').filter_map(|argument| argument.trim().parse().ok()).collect();
    let [channels, width, rows, images, stages, registers] = numbers[..] else { return None };
    let pass = if arguments.contains("weights") { "weights_" } else { "" };
    Some((format!("{pass}{channels}x{width}x{rows}x{images}_{stages}"), registers))
}
