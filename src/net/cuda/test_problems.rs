//! Small problems whose right answers are sharp enough to judge kernels by.

use super::reference::{self, ReferenceResult, to_bf16};
use crate::dynamics::{Optimizer, OptimizerSettings};
use crate::method::Method;
use crate::net::backend::{NetPrecision, Problem};
use crate::net::data::{DataKind, Dataset, IMAGE_BYTES, Images};
use crate::net::draws::{Draw, Sampler};
use crate::net::optimizer::NetOptimizer;
use crate::random::{Purpose, RandomStream};
use std::sync::{Arc, LazyLock};

pub const ROWS: usize = 40;
const STEP_SIZE: f64 = 0.05;

static DATA: LazyLock<Arc<Dataset>> = LazyLock::new(|| {
    let images = |owner, count: usize| {
        let words = (0..).flat_map(|block| RandomStream::new(5, Purpose::Synthetic).words(owner, block));
        let mut bytes = words.flat_map(u32::to_le_bytes);
        let labels = bytes.by_ref().take(count).map(|byte| byte % 10).collect();
        // Runs of rows differ in brightness, or else a few pools would make all images alike.
        let mut pixels: Vec<u8> = bytes.take(count * IMAGE_BYTES).collect();
        for rows in pixels.chunks_mut(IMAGE_BYTES / 12) {
            let brightness = u16::from(rows[0]);
            rows.iter_mut().for_each(|pixel| *pixel = (u16::from(*pixel) * brightness / 255) as u8);
        }
        Images { labels, pixels }
    };
    Arc::new(Dataset::new(images(0, ROWS), images(1, 1011), DataKind::Synthetic))
});

/// # Panics
/// If `net` is not a net.
pub fn problem(net: &str, precision: NetPrecision, method: Method) -> Problem {
    let sampler = Sampler::new(3, method.plan(STEP_SIZE, ROWS as u32), true);
    Problem {
        net: net.parse().expect("the net is valid"),
        data: DATA.clone(),
        precision,
        sampler,
        optimizer: Default::default(),
    }
}

/// The same problem with labels and a last layer for so many classes.
pub fn with_classes(problem: Problem, classes: usize) -> Problem {
    let [train, test] = [&problem.data.train, &problem.data.test].map(|images| Images {
        // The first image has the last class.
        labels: (0..images.count()).map(|image| (classes - 1 - image * 37 % classes) as u8).collect(),
        pixels: images.pixels.clone(),
    });
    let data = Dataset::new(train, test, DataKind::Numpy { classes }).into();
    Problem { net: problem.net.for_classes(classes), data, ..problem }
}

/// Nesterov's momentum and Adam, with weight decay and a problem's step size.
pub fn optimizers() -> [NetOptimizer; 2] {
    [None, Some(Optimizer::Adam)].map(|optimizer| NetOptimizer {
        settings: OptimizerSettings { optimizer, momentum: Some(0.75), nesterov: optimizer.is_none() },
        step_size: STEP_SIZE,
        weight_decay: 0.1,
        schedule: None,
    })
}

/// Weights under which every layer matters to the loss, and ReLU and pool choices hardly ever flip against f64.
///
/// In f32 they are He-normal, which makes ties rare. In bf16 an output has about eight, all ±1/2, which makes the
/// forward sums exact.
pub fn test_weights(problem: &Problem) -> Vec<f32> {
    let mut weights = vec![0.0; problem.net.parameters()];
    for (owner, tensor) in problem.net.tensors().into_iter().enumerate() {
        let stream = RandomStream::new(owner as u64, Purpose::Weights);
        let inputs = tensor.shape[1..].iter().product::<usize>();
        for (output, row) in weights[tensor.range].chunks_mut(inputs).enumerate() {
            if tensor.shape.len() == 1 {
                row[0] = (output % 7) as f32 / 32.0;
            } else if problem.precision == NetPrecision::F32 {
                let normals = stream.normal_sequence(output as u64);
                row.iter_mut()
                    .zip(normals)
                    .for_each(|(weight, normal)| *weight = (normal * (2.0 / inputs as f64).sqrt()) as f32);
            } else {
                let words = [0, 1].map(|block| stream.words(output as u64, block)).concat();
                words.iter().zip([0.5, -0.5].repeat(4)).for_each(|(&word, value)| row[word as usize % inputs] = value);
            }
        }
    }
    weights
}

/// What f64 gives at the test weights, with the roundings of the problem's precision.
pub fn exact(problem: &Problem, images: &Images, draws: &[Draw]) -> ReferenceResult {
    let round = if problem.precision == NetPrecision::Bf16 { to_bf16 } else { std::convert::identity };
    reference::network(&problem.net, &test_weights(problem), images, draws, round)
}

/// The largest error of any tensor, relative to its own size, and that tensor's name. NaN counts as the largest.
pub fn worst_tensor(problem: &Problem, found: &[f64], expected: &[f64]) -> (f64, String) {
    let errors = problem.net.tensors().into_iter().map(|tensor| {
        let norm = |of: &dyn Fn(usize) -> f64| tensor.range.clone().map(|index| of(index).powi(2)).sum::<f64>().sqrt();
        ((norm(&|index| found[index] - expected[index]) / norm(&|index| expected[index])).abs(), tensor.name)
    });
    errors.max_by(|first, second| first.0.total_cmp(&second.0)).expect("a net has tensors")
}
