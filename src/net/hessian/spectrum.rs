//! The Hessian of a net at one set of weights, as `noise` and `train` measure it.

use super::lanczos::{Eigenvalues, Lanczos};
use super::products::HessianProducts;
use crate::control::Control;
use crate::device::Device;
use crate::error::{Result, require};
use crate::gpu;
use crate::net::backend::Problem;
use crate::net::open::open_hessian;
use crate::net::probe::{normalise, random_signs};
use crate::number::significant;
use crate::random::{Purpose, RandomStream, index_below};
use crate::store::{Reader, Writer};

pub const MOST_EIGENVALUES: u64 = 256;
/// The start is sharpened on one image in so many, and on at most so many.
const START_SHARE: usize = 8;
const START_IMAGES: usize = 1024;
/// The length of the random part that then goes back into it, so that no eigenvector is left out.
const START_NOISE: f32 = 0.25;

/// What to find, of which Hessian.
#[derive(Debug, Clone, Copy)]
pub struct SpectrumRequest {
    pub eigenvalues: usize,
    /// The loss is the mean over this many training images, evenly spaced.
    pub images: usize,
    pub parameters: usize,
    pub seed: u64,
}

impl SpectrumRequest {
    /// Refuses what this net, these images or this job's memory do not allow. Without `images`, all of them count.
    pub fn new(eigenvalues: u64, images: Option<u64>, seed: u64, [parameters, all]: [usize; 2]) -> Result<Self> {
        let eigenvalues = eigenvalues as usize;
        let images = images.map_or(all, |images| images as usize);
        require!(eigenvalues <= parameters, "this net has only {parameters} parameters, and as many eigenvalues");
        require!(images <= all, "--hessian-images is {images}, and there are only {all} training images");
        let bytes = Lanczos::vectors(eigenvalues, parameters) * parameters * size_of::<f32>();
        require!(
            crate::memory::has_room_for(bytes),
            "finding {eigenvalues} of the Hessian's eigenvalues would take {} GB of memory, which this job does not have",
            significant(bytes as f64 / 1e9, 2)
        );
        Ok(Self { eigenvalues, images, parameters, seed })
    }
}

pub struct Spectrum {
    pub request: SpectrumRequest,
    hessian: Box<dyn HessianProducts>,
    images: Vec<u32>,
    search: Option<Lanczos>,
}

impl Spectrum {
    pub fn open(
        request: SpectrumRequest,
        device: &Device,
        problem: &Problem,
        weights: &[f32],
        control: &Control,
    ) -> Result<Self> {
        // The first images alone may all be of one class.
        let all = problem.data.train.count();
        let images = (0..request.images).map(|place| (place * all / request.images) as u32).collect();
        let hessian = open_hessian(device, problem, weights, control)?;
        Ok(Self { request, hessian, images, search: None })
    }

    fn stream(&self, purpose: Purpose) -> RandomStream {
        RandomStream::new(self.request.seed, purpose)
    }

    /// Draws of the images, with replacement.
    fn batch(&self, number: u64, count: usize) -> Vec<u32> {
        let words = (0..count as u64).map(|slot| self.stream(Purpose::HessianIndex).words(number, slot));
        words.map(|[low, high, ..]| self.images[index_below(self.images.len() as u32, low, high) as usize]).collect()
    }

    /// A random vector has almost nothing of any one eigenvector. Its product with a batch's Hessian has far more of
    /// the large ones, which saves several products with all the images.
    fn start(&mut self) -> Result<Vec<f32>> {
        let mut random = random_signs(self.stream(Purpose::Lanczos), 0, self.request.parameters);
        normalise(&mut random);
        let batch = self.batch(0, self.images.len().div_ceil(START_SHARE).min(START_IMAGES));
        let mut start = self.hessian.product(&batch, &random)?;
        normalise(&mut start);
        start.iter_mut().zip(random).for_each(|(part, random)| *part += START_NOISE * random);
        Ok(start)
    }

    /// Takes one more product towards the eigenvalues. One that is cancelled leaves no trace.
    pub fn advance(&mut self) -> Result<()> {
        let _range = gpu::range("Hessian product");
        match &mut self.search {
            Some(search) => search.extend(self.hessian.product(&self.images, search.next())?),
            None => {
                self.search = Some(Lanczos::new(self.request.eigenvalues, self.start()?, self.stream(Purpose::Lanczos)))
            }
        }
        Ok(())
    }

    pub fn eigenvalues(&self) -> Option<&Eigenvalues> {
        self.search.as_ref()?.found.as_ref()
    }

    /// Advances to the end.
    pub fn find(&mut self) -> Result<&Eigenvalues> {
        while self.eigenvalues().is_none() {
            self.advance()?;
        }
        Ok(self.eigenvalues().expect("the search has ended"))
    }

    /// Unit vectors, once the eigenvalues are found.
    pub fn eigenvectors(&self) -> impl Iterator<Item = &[f32]> {
        self.search.iter().flat_map(|search| (0..self.request.eigenvalues).map(|rank| search.vector(rank)))
    }

    /// The products with all the images that have been taken.
    pub fn products(&self) -> u64 {
        self.search.as_ref().map_or(0, |search| search.products)
    }

    /// Those that the search is likely to take in all.
    pub fn expected_products(&self) -> u64 {
        match self.eigenvalues() {
            Some(_) => self.products(),
            None => Lanczos::usual_products(self.request.eigenvalues).max(self.products() + 1),
        }
    }

    /// One of a series of independent samples whose mean is the trace: vᵀGv on a batch, with random signs in v.
    ///
    /// Between its kinks a net is linear in each single weight, so the Hessian has the diagonal of the Gauss–Newton
    /// matrix G. The rest of it would add nothing to the mean, and much to the scatter.
    pub fn trace_sample(&mut self, number: u64, batch: usize) -> Result<f64> {
        let signs = random_signs(self.stream(Purpose::HessianTrace), number, self.request.parameters);
        let batch = self.batch(number + 1, batch);
        self.hessian.gauss_newton_form(&batch, &signs)
    }

    /// Takes up the search that a checkpoint holds, if it holds one.
    pub fn read(&mut self, file: &Reader) -> Result<()> {
        self.search =
            Lanczos::read(file, self.request.eigenvalues, self.request.parameters, self.stream(Purpose::Lanczos))?;
        Ok(())
    }

    pub fn write(&self, file: &Writer) -> Result<()> {
        self.search.iter().try_for_each(|search| search.write(file))
    }
}
