//! Every tree looks at each new process of the machine, to see whether it is its own. When many trees are sampled
//! together they share those looks, which would otherwise cost the square of their number.

use std::{cell::RefCell, collections::HashMap};

use super::system::{self, Status};

thread_local! {
    static SEEN: RefCell<Option<HashMap<i32, Option<Status>>>> = const { RefCell::new(None) };
}

/// During `work`, [`status`] reads each process only once.
pub fn with_cached_status<T>(work: impl FnOnce() -> T) -> T {
    SEEN.set(Some(HashMap::new()));
    let done = work();
    SEEN.set(None);
    done
}

pub fn status(pid: i32) -> Option<Status> {
    SEEN.with_borrow_mut(|seen| match seen {
        Some(seen) => *seen.entry(pid).or_insert_with(|| system::status(pid)),
        None => system::status(pid),
    })
}
