//! The device draws what the host's sampler draws.

use crate::common;
use langevin::internal::method::Method;
use langevin::internal::net::cuda::DeviceSampler;
use langevin::internal::net::draws::Sampler;

#[test]
#[ignore = "needs a GPU"]
fn every_method_draws_as_the_sampler_does_smoke() {
    let gpu = common::gpu();
    let stream = gpu.stream().unwrap();
    let methods = [
        Method::Sgd { batch: 1 },
        Method::Sgd { batch: 333 },
        Method::LargeNoise { batch: 33, sigma: 0.1, noise_batch: 7 },
        Method::Gaussian { covariance: 0.01 },
        Method::Multiplicative { batch: 300, variance: 2.0 },
        Method::Svag { batch: 5, refinement: 4.0 },
    ];
    for method in methods {
        for (seed, augment, first) in [(0, true, 0), (u64::MAX - 7, false, (1 << 32) - 2)] {
            let shuffle = !augment && !matches!(method, Method::Gaussian { .. });
            let sampler = Sampler { seed, plan: method.plan(0.01, 777), augment, shuffle };
            let mut device_sampler = DeviceSampler::new(&stream, sampler, Default::default(), 3).unwrap();
            device_sampler.draw(first..first + 3, None).unwrap();
            let expected: Vec<_> = (first..first + 3).flat_map(|step| sampler.draws(step)).collect();
            assert_eq!(stream.download(&device_sampler.draws).unwrap(), expected, "{method:?}");
        }
    }
}
