//! Evaluates a list of layers once, and starts later runs from an image of the resulting memory.
//!
//! Invariant: an image is captured before any run's code or input enters the instance, and only if the layers drew
//! no bytes from `crypto`.

use std::collections::VecDeque;
use std::sync::Arc;

use onemcp_protocol::step::{Effect, Halt, Input};
use onemcp_protocol::{Blob, Digest, Manifest};
use onemcp_runner::Engine as _;
use parking_lot::Mutex;

use crate::Instance;
use crate::guest::Guest;

const PAGE: usize = 4096;
const MAX_CACHED_BYTES: usize = 128 << 20;

/// The pages that differ from the snapshot.
struct Image {
    layers: Vec<Digest>,
    length: usize,
    /// The offset of each page in `pages`.
    offsets: Vec<usize>,
    pages: Vec<u8>,
}

impl Image {
    fn capture(layers: &[Digest], before: &[u8], after: &[u8]) -> Self {
        let mut image =
            Self { layers: layers.into(), length: after.len(), offsets: Vec::new(), pages: Vec::new() };
        for (offset, page) in (0..).step_by(PAGE).zip(after.chunks(PAGE)) {
            if page != before.get(offset..offset + PAGE).unwrap_or(&[0; PAGE]) {
                image.offsets.push(offset);
                image.pages.extend(page);
            }
        }
        image.pages.shrink_to_fit();
        image
    }

    fn restore(&self, guest: &mut Guest) -> Result<(), Halt> {
        guest.grow_to(self.length)?;
        let memory = guest.memory();
        for (&offset, page) in self.offsets.iter().zip(self.pages.chunks(PAGE)) {
            memory[offset..offset + PAGE].copy_from_slice(page);
        }
        Ok(())
    }
}

/// Cached images, most recently used first.
#[derive(Default)]
pub struct ImageCache(Mutex<VecDeque<Arc<Image>>>);

impl ImageCache {
    /// Applies the layers of `manifest` to a new instance. `sources` holds their code.
    pub async fn apply(
        &self,
        instance: &mut Instance,
        manifest: &Manifest,
        sources: &[(Digest, Blob)],
    ) -> Result<(), Halt> {
        let signed = &manifest.layers;
        if signed.is_empty() {
            return Ok(());
        }
        if let Some(image) = self.find(signed) {
            return image.restore(instance.guest()?);
        }
        let before = instance.guest()?.memory().to_vec();
        instance.step(Input::derive_layer_seed(manifest)).await?;
        let mut is_shareable = true;
        for digest in signed {
            let (_, source) = sources
                .iter()
                .find(|(name, source)| name == digest && Digest::of(&**source) == *digest)
                .ok_or_else(|| {
                    Halt::Fault(format!("layer {digest} is missing or does not match its hash"))
                })?;
            match instance.step(Input::Layer(source.clone())).await?.pop() {
                Some(Effect::Finish(outcome)) => {
                    instance.fail_with(outcome);
                    return Ok(());
                }
                effect => is_shareable &= effect != Some(Effect::UsedLayerSeed),
            }
        }
        if is_shareable {
            self.insert(Image::capture(signed, &before, instance.guest()?.memory()));
        }
        Ok(())
    }

    fn find(&self, layers: &[Digest]) -> Option<Arc<Image>> {
        let mut images = self.0.lock();
        let index = images.iter().position(|image| image.layers == layers)?;
        let image = images.remove(index)?;
        images.push_front(image.clone());
        Some(image)
    }

    fn insert(&self, image: Image) {
        if image.pages.len() > MAX_CACHED_BYTES {
            return;
        }
        let mut images = self.0.lock();
        images.retain(|cached| cached.layers != image.layers);
        images.push_front(Arc::new(image));
        let mut total = 0;
        images.retain(|cached| {
            total += cached.pages.len();
            total <= MAX_CACHED_BYTES
        });
    }
}
