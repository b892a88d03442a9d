//! Keeps slow destructors off a runtime's threads.

use std::sync::mpsc;

/// Drops `value` on the runtime's blocking pool, or here if this thread has no runtime or that is shutting down.
pub(super) fn drop_blocking(value: impl Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        // A pool that refuses a job drops it under its own lock, which a destructor that offloads would wait for.
        // So the value follows the job.
        let (sender, receiver) = mpsc::channel();
        runtime.spawn_blocking(move || drop(receiver.recv()));
        drop(sender.send(value));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::drop_blocking;

    struct Offloads(mpsc::Sender<()>);

    impl Drop for Offloads {
        fn drop(&mut self) {
            drop_blocking(());
            self.0.send(()).unwrap();
        }
    }

    #[test]
    fn a_destructor_may_offload_in_turn_once_the_runtime_has_shut_down() {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        let stopped = runtime.unwrap().handle().clone();
        let (tell, dropped) = mpsc::channel();
        std::thread::spawn(move || {
            let _context = stopped.enter();
            drop_blocking(Offloads(tell));
        });
        dropped.recv_timeout(Duration::from_secs(60)).unwrap();
    }
}
