//! The secrets of one run, shared between its threads.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use pulumi_stress_proto::Bag;

use crate::{Masker, find};

/// Clones share them.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Shared>);

#[derive(Default)]
struct Shared {
    masker: Mutex<Masker>,
    /// Bags whose secrets the masker lacks as yet, and their total size.
    unread: Mutex<(Vec<Bag>, usize)>,
}

impl Secrets {
    /// Keeps a bag until the masker is next needed, which costs a measured call next to nothing.
    /// Gives the bytes that are waiting.
    pub fn add_later(&self, bag: Bag) -> usize {
        let (bags, bytes) = &mut *self.0.unread.lock();
        *bytes += bag.bytes().len();
        bags.push(bag);
        *bytes
    }

    /// The masker, with every secret so far.
    pub fn masker(&self) -> MutexGuard<'_, Masker> {
        let mut masker = self.0.masker.lock();
        let (bags, _) = std::mem::take(&mut *self.0.unread.lock());
        bags.into_iter().for_each(|bag| find::secrets_in_bag(&bag, &mut |secret| masker.add(secret)));
        masker
    }
}
