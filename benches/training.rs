//! Training steps a second, as `train` takes them. `peers/training_torch.py` does the same work.

use clap::Parser;
use langevin::internal::device::{Device, DeviceChoice};
use langevin::internal::method::Method;
use langevin::internal::net::architecture::Architecture;
use langevin::internal::net::backend::{NetBackend, NetPrecision, Problem};
use langevin::internal::net::data::{Dataset, synthetic};
use langevin::internal::net::draws::Sampler;
use langevin::internal::net::optimizer::NetOptimizer;
use langevin::{Optimizer, OptimizerSettings, Result};
use std::sync::Arc;
use std::time::Instant;

const STEP_SIZE: f64 = 0.001;
const PACKED_RUNS: u64 = 8;
const SMALL_NET: &str = "16 P 32 P fc64 fc10";

#[derive(Parser)]
struct Arguments {
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// The timed span of each cell; 0 rehearses it with single steps
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// The seconds that each cell is tuned for, unless that has been done
    #[arg(long, default_value_t = 5.0)]
    tune: f64,
    /// Time only the cells whose work contains this text
    #[arg(long, default_value = "")]
    only: String,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

struct Bench {
    arguments: Arguments,
    device: Device,
    data: Arc<Dataset>,
}

/// A run, and how far it has come.
struct Runner {
    backend: Box<dyn NetBackend>,
    step: u64,
}

impl Runner {
    /// Steps in calls of `stretch`, as the training loop does, until `seconds` have passed. Returns the steps taken.
    fn run(&mut self, stretch: u64, seconds: f64) -> Result<u64> {
        let started = Instant::now();
        let first = self.step;
        while self.step == first || started.elapsed().as_secs_f64() < seconds {
            self.step += self.backend.advance(self.step..self.step + stretch)?;
            assert!(!self.backend.diverged()?, "the run diverged");
        }
        Ok(self.step - first)
    }
}

impl Bench {
    /// Times `runs` runs that share the device, each on a thread of its own.
    fn cell(&self, work: &str, side: &str, net: &str, method: Method, runs: u64) -> Result<()> {
        self.cell_with(work, side, net, method, runs, NetOptimizer::default())
    }

    fn cell_with(
        &self,
        work: &str,
        side: &str,
        net: &str,
        method: Method,
        runs: u64,
        optimizer: NetOptimizer,
    ) -> Result<()> {
        if !work.contains(&self.arguments.only) {
            return Ok(());
        }
        let net = net.parse::<Architecture>()?;
        let plan = method.plan(STEP_SIZE, self.data.train.count() as u32);
        let (precision, stretch) = match self.device {
            Device::Cpu => (NetPrecision::F32, 1),
            Device::Cuda(_) => (NetPrecision::Bf16, if self.arguments.seconds > 0.0 { 128 } else { 1 }),
        };
        let weights = net.initial_weights(0);
        let start = |seed| {
            let sampler = Sampler::new(seed, plan, true);
            let problem =
                Problem { net: net.clone(), data: self.data.clone(), precision, sampler, optimizer: optimizer.clone() };
            let mut runner = Runner {
                backend: langevin::internal::net::open(&self.device, problem, &langevin::Control::default())?,
                step: 0,
            };
            runner.backend.set_weights(&weights)?;
            // Packed runs share one search.
            let searches = seed == 0 && self.arguments.seconds > 0.0;
            runner.backend.tune(Some(if searches { self.arguments.tune } else { 0.0 }))?;
            runner.run(stretch, self.arguments.seconds / 8.0).map(|_| runner)
        };
        let mut runners = (0..runs).map(start).collect::<Result<Vec<_>>>()?;
        let started = Instant::now();
        let steps = std::thread::scope(|scope| {
            let threads: Vec<_> =
                runners.iter_mut().map(|runner| scope.spawn(|| runner.run(stretch, self.arguments.seconds))).collect();
            threads.into_iter().map(|thread| thread.join().expect("a run panicked")).sum::<Result<u64>>()
        })?;
        let rate = steps as f64 * plan.slots() as f64 / started.elapsed().as_secs_f64();
        let tflops = rate * net.flops_per_image() / 1e12;
        println!(
            "{}",
            serde_json::json!({"work": work, "side": side, "rate": rate, "unit": "images/s", "tflops": tflops})
        );
        Ok(())
    }
}

fn main() -> Result<()> {
    // SAFETY: no other thread has started yet.
    unsafe { langevin::internal::gpu::widen_hardware_queues() };
    let arguments = Arguments::parse();
    let device = arguments.device.open(&langevin::Control::default())?;
    let on_gpu = matches!(device, Device::Cuda(_));
    let bench = Bench { arguments, device, data: Arc::new(synthetic(50_000, 1)) };
    let batches: &[u64] = if on_gpu { &[32, 64, 128, 256, 512] } else { &[32, 256] };
    for net in ["cnn", "vgg19"] {
        for &batch in batches {
            bench.cell(&format!("train {net} {batch}"), "langevin", net, Method::Sgd { batch }, 1)?;
        }
        // The update is the largest share of the smallest step.
        for (side, optimizer) in [("our momentum", None), ("our adam", Some(Optimizer::Adam))] {
            let settings = OptimizerSettings { optimizer, momentum: Some(0.9), nesterov: false };
            let optimizer = NetOptimizer { settings, step_size: STEP_SIZE, ..Default::default() };
            bench.cell_with(&format!("train {net} 32"), side, net, Method::Sgd { batch: 32 }, 1, optimizer)?;
        }
        if on_gpu {
            bench.cell(
                &format!("sweep {net} {PACKED_RUNS}x32"),
                "langevin",
                net,
                Method::Sgd { batch: 32 },
                PACKED_RUNS,
            )?;
            let work = format!("large-noise {net} 256+2x128");
            bench.cell(&work, "langevin", net, Method::LargeNoise { batch: 256, sigma: 0.01, noise_batch: 128 }, 1)?;
            bench.cell(&work, "our sgd on 512", net, Method::Sgd { batch: 512 }, 1)?;
        }
    }
    if !on_gpu {
        bench.cell("train cnn 1", "langevin", "cnn", Method::Sgd { batch: 1 }, 1)?;
        bench.cell("train cnn 33", "langevin", "cnn", Method::Sgd { batch: 33 }, 1)?;
        bench.cell("train small 32", "langevin", SMALL_NET, Method::Sgd { batch: 32 }, 1)?;
    }
    Ok(())
}
