//! The two ends of a net: images going in, and the loss coming out.

use crate::net::data::{CHANNELS, IMAGE_BYTES, Images, MEAN, SIDE, STD};
use crate::net::draws::{Draw, PADDING};

/// A class this far below the likeliest one gets no gradient. It would only breed subnormal numbers, which are slow.
const NEGLIGIBLE_LOGIT: f32 = -50.0;

/// Crops, flips and normalises a drawn image into a map of `side`×`side`, pooling it down to that size.
pub fn load(images: &Images, draw: &Draw, side: usize, map: &mut [f32]) {
    const MARGIN: usize = PADDING as usize;
    let map = map.as_chunks_mut::<CHANNELS>().0;
    let pools = (SIDE / side).ilog2();
    let planes = images.pixels[draw.index as usize * IMAGE_BYTES..][..IMAGE_BYTES].as_chunks::<SIDE>().0;
    for (y, map) in map.chunks_exact_mut(side).enumerate() {
        let mut lines = [[0.0; SIDE]; CHANNELS];
        for (channel, line) in lines.iter_mut().enumerate() {
            let mut padded = [0; SIDE + 2 * MARGIN];
            let sources = (y << pools..(y + 1) << pools).map(|y| (y + usize::from(draw.crop_row)).wrapping_sub(MARGIN));
            for source in sources.filter(|&source| source < SIDE) {
                let pixels = padded[MARGIN..].iter_mut().zip(planes[channel * SIDE + source]);
                pixels.for_each(|(brightest, pixel)| *brightest = pixel.max(*brightest));
            }
            for (value, &pixel) in line.iter_mut().zip(&padded[draw.crop_column.into()..][..SIDE]) {
                *value = (f32::from(pixel) - MEAN[channel]) / STD[channel];
            }
            if draw.flip == 1 {
                line.reverse();
            }
            for x in (0..pools).flat_map(|pool| 0..SIDE >> (pool + 1)) {
                line[x] = line[2 * x].max(line[2 * x + 1]);
            }
        }
        for (x, pixel) in map.iter_mut().enumerate() {
            *pixel = [lines[0][x], lines[1][x], lines[2][x]];
        }
    }
}

/// One image's loss, and whether it was classified correctly.
pub struct ImageScore {
    pub loss: f32,
    pub is_correct: bool,
}

/// Scores an image's logits, and replaces them by the gradient of `coefficient` times its loss.
pub fn cross_entropy(logits: &mut [f32], classes: usize, label: usize, coefficient: f32) -> ImageScore {
    let (logits, padding) = logits.split_at_mut(classes);
    padding.fill(0.0);
    let finite = logits.iter().all(|logit| logit.is_finite());
    let best = (1..classes).fold(0, |best, class| if logits[class] > logits[best] { class } else { best });
    let peak = logits[best];
    let gap = logits[best] - logits[label];
    for logit in logits.iter_mut() {
        *logit = if *logit - peak < NEGLIGIBLE_LOGIT { 0.0 } else { libm::expf(*logit - peak) };
    }
    // Near a probability of 1, subtracting it from 1 would leave no digits.
    let without = |class: usize| logits[..class].iter().chain(&logits[class + 1..]).sum::<f32>();
    let rivals = without(best);
    let wrong = without(label);
    logits[label] = -wrong;
    logits.iter_mut().for_each(|odds| *odds *= coefficient / (1.0 + rivals));
    ImageScore { loss: if finite { gap + libm::log1pf(rivals) } else { f32::NAN }, is_correct: finite && best == label }
}
