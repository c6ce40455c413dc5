use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use bytes::BytesMut;
use futures_util::future::join_all;

use super::*;

/// Returns whether there are batches. Where the kernel refuses io_uring, the tests check that each
/// read and write is made at once.
async fn start_batches() -> bool {
    tokio::spawn(run_batches());
    tokio::task::yield_now().await;
    let has_ring = BATCH.with_borrow(Option::is_some);
    assert_eq!(has_ring, io_uring::IoUring::new(1).is_ok());
    has_ring
}

fn pair() -> [BatchedSocket; 2] {
    let ends = <[_; 2]>::from(UnixStream::pair().unwrap());
    ends.map(|end| BatchedSocket::new(SharedSocket::new(end), true).unwrap())
}

async fn write_all(socket: &mut BatchedSocket, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[poll_fn(|context| socket.poll_write(context, bytes, false)).await?..];
    }
    Ok(())
}

async fn read(socket: &mut BatchedSocket, buffer: &mut BytesMut, room: usize) -> usize {
    buffer.reserve(room);
    poll_fn(|context| socket.poll_read(context, buffer)).await.unwrap()
}

/// Sends seeded bytes in pieces of all sizes, and in all more than the socket holds.
async fn stream_through_a_pair(seed: u64) {
    let ([mut writer, mut reader], mut random) = (pair(), fastrand::Rng::with_seed(seed));
    let sizes = [1, 40, MAX_BYTES_EACH, MAX_BYTES_EACH + 1, 300_000];
    let piece = |_| vec![random.u8(..); sizes[random.usize(..sizes.len())]];
    let pieces = Vec::from_iter((0..12).map(piece));
    let writing = async {
        for piece in &pieces {
            write_all(&mut writer, piece).await.unwrap();
        }
        drop(writer);
    };
    let mut received = BytesMut::new();
    let reading = async {
        while read(&mut reader, &mut received, sizes[random.usize(..sizes.len())]).await > 0 {}
    };
    tokio::join!(writing, reading);
    assert!(received == pieces.concat(), "seed {seed}");
}

#[tokio::test]
async fn streams_arrive_whole_with_no_ring_and_in_batches_of_any_size() {
    join_all((0..4).map(stream_through_a_pair)).await;
    start_batches().await;
    for streams in [1, 2, MAX_TRANSFERS as u64 + 9] {
        join_all((0..streams).map(stream_through_a_pair)).await;
    }
}

#[tokio::test]
async fn the_writes_of_a_turn_leave_together_and_a_closed_socket_fails_alone() {
    let has_ring = start_batches().await;
    let (near, mut far) = UnixStream::pair().unwrap();
    let mut good = BatchedSocket::new(SharedSocket::new(near), true).unwrap();
    let [mut closed, peer] = pair();
    drop(peer);
    let look = async { rustix::io::ioctl_fionread(&far).unwrap() };
    let (sent, early, broken) =
        tokio::join!(biased; write_all(&mut good, b"one"), look, write_all(&mut closed, b"two"));
    assert_eq!(early, if has_ring { 0 } else { 3 });
    assert_eq!(broken.unwrap_err().kind(), ErrorKind::BrokenPipe);
    assert_eq!((sent.ok(), far.read(&mut [0; 9]).unwrap()), (Some(()), 3));
}

#[tokio::test]
async fn a_writer_that_always_finds_room_lets_other_tasks_run() {
    let (near, mut far) = UnixStream::pair().unwrap();
    let mut socket = BatchedSocket::new(SharedSocket::new(near), false).unwrap();
    let other = tokio::spawn(async {});
    for _ in 0..1000 {
        write_all(&mut socket, b"x").await.unwrap();
        far.read_exact(&mut [0]).unwrap();
    }
    assert!(other.is_finished());
}

#[tokio::test]
async fn bytes_that_a_batch_has_read_are_counted_before_their_task_has_them() {
    let has_ring = start_batches().await;
    let (near, mut far) = UnixStream::pair().unwrap();
    let (shared, [mut other, _peer]) = (SharedSocket::new(near), pair());
    let mut socket = BatchedSocket::new(shared.clone(), true).unwrap();
    far.write_all(b"set").unwrap();
    tokio::task::yield_now().await;
    let mut buffer = BytesMut::with_capacity(9);
    let polled = poll_fn(|context| Poll::Ready(socket.poll_read(context, &mut buffer))).await;
    assert_eq!((polled.is_pending(), socket.is_reading()), (has_ring, has_ring));
    assert_eq!((shared.bytes_read(), shared.bytes_arrived()), (buffer.len() as u64, 3));
    write_all(&mut other, b"in the same batch").await.unwrap();
    far.write_all(b" more").unwrap();
    assert_eq!((shared.bytes_read(), shared.bytes_arrived()), (3, 8));
    while buffer.len() < 8 {
        read(&mut socket, &mut buffer, 1).await;
    }
    assert_eq!(buffer, "set more");
}
