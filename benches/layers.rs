//! Times every layer and pass of the named nets on every tile that can take it, and prints the best selection table.

use clap::Parser;
use langevin::internal::device::{Device, DeviceChoice};
use langevin::internal::gpu::Stream;
use langevin::internal::net::cuda::selection::{KernelSelection, Pass, SelectionTable};
use langevin::internal::net::cuda::{LayerCase, LayerRunner, Tile, WeightedLayer, passing_selection};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The block counts that a rule may ask for, from no splitting to two blocks on each of an H100's SMs.
const BLOCKS: [usize; 4] = [1, 64, 132, 264];

#[derive(Parser)]
struct Options {
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// The timed span of a layer's pass, which its tiles share
    #[arg(long, default_value_t = 0.1)]
    seconds: f64,
    #[arg(long, value_delimiter = ',', default_value = "32,64,128,256,512")]
    batches: Vec<usize>,
    /// Only the work whose name has this in it
    #[arg(long, default_value = "")]
    only: String,
    /// The launches in one graph
    #[arg(long, default_value_t = 20)]
    repeats: usize,
    /// Also write the best table here, for LANGEVIN_TILES
    #[arg(long)]
    table: Option<PathBuf>,
    #[arg(long, hide = true)]
    bench: bool,
}

/// One pass of one layer.
struct Measurement {
    case: LayerCase,
    pass: Pass,
    /// The index of its rule in the table.
    rule: usize,
    /// Seconds, by tile and number of splits.
    times: BTreeMap<(String, usize), f64>,
}

impl Measurement {
    fn time(&self, tiles: &[Tile], name: &str, blocks: usize) -> Option<f64> {
        let tile = Tile::named(tiles, name, &self.case.layer, self.pass).ok()?;
        self.times.get(&(tile.name.clone(), tile.split(&self.case.layer, self.case.images, blocks).splits)).copied()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    let Device::Cuda(gpu) = options.device.open(&langevin::Control::default())? else {
        eprintln!("layers: the tiles are CUDA kernels, so there is nothing to time on the CPU");
        return Ok(());
    };
    let stream = gpu.stream()?;
    let selection =
        passing_selection(&gpu, &mut |change| eprintln!("layers: {change}"), &langevin::Control::default())?;
    let tiles = Tile::all(&stream, selection.family)?;
    let mut measurements = Vec::new();
    for &images in &options.batches {
        for (case, mut passes) in LayerCase::of_named_nets(images)? {
            passes.retain(|pass| format!("{pass} {case}").contains(&options.only));
            if !passes.is_empty() {
                let mut runner = LayerRunner::new(&stream, case)?;
                runner.load_noise()?;
                for pass in passes {
                    measurements.push(measure(&options, &stream, &selection, &tiles, (&runner, case), pass)?);
                }
            }
        }
    }
    let best = best_table(&selection, &tiles, &measurements);
    eprintln!("The best table on {gpu}:\n{best}");
    Ok(options.table.map_or(Ok(()), |path| std::fs::write(path, best.to_string()))?)
}

/// Times a pass and prints its line. The rate is that of the table's choice.
fn measure(
    options: &Options,
    stream: &Stream,
    selection: &KernelSelection,
    tiles: &[Tile],
    (runner, case): (&LayerRunner, LayerCase),
    pass: Pass,
) -> Result<Measurement> {
    let place = selection.table.find(selection.family, &case.layer, pass, case.images)?;
    let rule = &selection.table.0[place];
    Tile::named(tiles, &rule.tile, &case.layer, pass)?;
    let candidates: BTreeMap<_, _> = (tiles.iter().filter(|tile| tile.serves(&case.layer, pass)))
        .flat_map(|tile| {
            BLOCKS.into_iter().chain([rule.blocks]).map(move |blocks| tile.split(&case.layer, case.images, blocks))
        })
        .map(|choice| ((choice.tile.name.clone(), choice.splits), choice))
        .collect();
    let span = options.seconds / candidates.len() as f64;
    let mut measurement = Measurement { case, pass, rule: place, times: BTreeMap::new() };
    for (key, choice) in candidates {
        let seconds = runner.replaying(choice, options.repeats, |graph| {
            let time = |replays: usize| {
                let start = Instant::now();
                (0..replays).try_for_each(|_| stream.replay(graph))?;
                stream.wait().map(|()| start.elapsed().as_secs_f64() / replays as f64)
            };
            let warm_up = time(1)?;
            time((span / warm_up).ceil().max(1.0) as usize)
        })?;
        measurement.times.insert(key, seconds / options.repeats as f64);
    }

    let tflops = |seconds: f64| case.flops() / seconds / 1e12;
    let chosen = measurement.time(tiles, &rule.tile, rule.blocks).map(tflops);
    let all: Map<String, Value> = measurement
        .times
        .iter()
        .map(|((tile, splits), &seconds)| (format!("{tile}/{splits}"), tflops(seconds).into()))
        .collect();
    let work = format!("{pass} {case}");
    println!(
        "{}",
        json!({"work": work, "side": "langevin", "rate": chosen, "unit": "TFLOP/s", "tile": rule.tile, "tiles": all})
    );
    Ok(measurement)
}

/// Gives each rule the tile and block count with the least total time over the passes that it takes.
fn best_table(selection: &KernelSelection, tiles: &[Tile], measurements: &[Measurement]) -> SelectionTable {
    let mut table = selection.table.clone();
    for (place, rule) in table.0.iter_mut().enumerate() {
        let taken: Vec<&Measurement> = measurements.iter().filter(|measurement| measurement.rule == place).collect();
        let Some(first) = taken.first() else { continue };
        // The tile must also suit the narrowest map of any other net that the rule takes.
        let narrowest = WeightedLayer { side: rule.side.max(1), ..first.case.layer };
        let best = (tiles.iter().filter(|tile| tile.kind == rule.kind && tile.serves(&narrowest, tile.pass)))
            .flat_map(|tile| [rule.blocks].into_iter().chain(BLOCKS).map(move |blocks| (tile, blocks)))
            .filter_map(|(tile, blocks)| {
                let time = |measurement: &&Measurement| measurement.time(tiles, &tile.name, blocks);
                Some((taken.iter().map(time).sum::<Option<f64>>()?, tile, blocks))
            })
            .min_by(|first, second| first.0.total_cmp(&second.0));
        if let Some((_, tile, blocks)) = best {
            rule.tile = tile.name.clone();
            rule.blocks = blocks;
        }
    }
    table
}
