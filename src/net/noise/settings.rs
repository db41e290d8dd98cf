//! The settings of `noise`.

use crate::method::MethodName;
use crate::net::backend::NetPrecision;
use crate::net::train::Augment;
use crate::settings::settings;
use std::path::PathBuf;

settings! {
    /// The settings of [`noise`](crate::noise). Each is a flag of the command, and has the same meaning.
    pub struct NoiseSettings {
        /// A result of `train`, or one of its snapshots
        #[setting(value("RUN.h5"), positional, required, config_only)]
        pub run: PathBuf,
        /// The run's images, if they have moved
        #[setting(value("PATH"), config_only)]
        pub data: Option<PathBuf>,
        /// The augmentation that the gradient covariance includes [default: the run's]
        pub augment: Option<Augment>,
        /// The precision of the main measurement; the gradient covariance's trace is measured in both
        pub precision: NetPrecision = NetPrecision::F32,
        /// Probes of the gradient covariance, and of the Hessian's trace
        #[setting(value("N"), config_only)]
        pub samples: u64 = crate::net::probe::SAMPLES,
        /// Images in each of a probe's two batches [default: one in 512]
        #[setting(value("B"), up_to(crate::method::MAX_SLOTS / 2))]
        pub probe_batch: Option<u64>,
        /// Also find the K largest eigenvalues of the loss's Hessian, its trace, and the noise along those eigenvectors
        #[setting(value("K"), up_to(crate::net::hessian::MOST_EIGENVALUES), heading("Curvature"))]
        pub hessian: Option<u64>,
        /// Take the Hessian of the loss on N evenly spaced training images [default: all]
        #[setting(value("N"), positive, heading("Curvature"))]
        pub hessian_images: Option<u64>,
        /// The methods whose steps are sampled, with commas between [default: all]
        #[setting(heading("Methods"))]
        pub method: Vec<MethodName>,
        /// Steps of each method, or 0 for none [default: 128, or fewer where a step has over 384 images]
        #[setting(value("N"), heading("Methods"))]
        pub method_samples: Option<u64>,
        /// Their main batch [default: the run's]
        #[setting(positive, config_only, heading("Methods"))]
        pub batch: Option<u64>,
        /// The κ of all but sgd [default: the run's if it added noise, else four times sgd's]
        #[setting(value("K"), positive, heading("Methods"))]
        pub covariance: Option<f64>,
        /// The seed of every random draw
        #[setting(seed)]
        pub seed: u64,
    }
}
