//! How much has gone over the TCP connections to a port, which Linux tells any user. No contents are read.

use std::{
    fs::File,
    io::{Read, Write},
    os::fd::{FromRawFd, OwnedFd},
};

use super::SocketTraffic;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const INET_DIAG_INFO: u16 = 2;
const TCP_ESTABLISHED: u32 = 1;
/// The sizes of `nlmsghdr`, `inet_diag_req_v2` and `inet_diag_msg`.
const HEADER_BYTES: usize = 16;
const REQUEST_BYTES: usize = 56;
const SOCKET_BYTES: usize = 72;
/// Offsets in `tcp_info`.
const LAST_DATA_SENT: usize = 44;
const LAST_DATA_RECEIVED: usize = 52;
const BYTES_ACKED: usize = 120;
const BYTES_RECEIVED: usize = 128;

/// Of the connections that were accepted on `port` and are still open. None if the kernel does not tell.
pub fn traffic(port: u16) -> Option<SocketTraffic> {
    let mut total = SocketTraffic::default();
    for family in [libc::AF_INET, libc::AF_INET6] {
        for info in connections(family as u8, port)? {
            let bytes = |at| field(&info, at).map(u64::from_ne_bytes);
            let milliseconds = |at| field(&info, at).map(u32::from_ne_bytes);
            let silent_us = u64::from(milliseconds(LAST_DATA_SENT)?.min(milliseconds(LAST_DATA_RECEIVED)?)) * 1000;
            total.bytes += bytes(BYTES_ACKED)? + bytes(BYTES_RECEIVED)?;
            total.silent_us = Some(total.silent_us.map_or(silent_us, |others| others.min(silent_us)));
        }
    }
    Some(total)
}

/// The `tcp_info` of each.
fn connections(family: u8, port: u16) -> Option<Vec<Vec<u8>>> {
    // SAFETY: the call takes no pointers.
    let opened =
        unsafe { libc::socket(libc::AF_NETLINK, libc::SOCK_DGRAM | libc::SOCK_CLOEXEC, libc::NETLINK_SOCK_DIAG) };
    // SAFETY: a result that is no error is a new descriptor, which nothing else owns.
    let mut kernel = File::from((opened >= 0).then(|| unsafe { OwnedFd::from_raw_fd(opened) })?);
    let mut request = [
        &((HEADER_BYTES + REQUEST_BYTES) as u32).to_ne_bytes()[..],
        &SOCK_DIAG_BY_FAMILY.to_ne_bytes(),
        &((libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16).to_ne_bytes(),
        &[0; 8],
        &[family, libc::IPPROTO_TCP as u8, 1 << (INET_DIAG_INFO - 1), 0],
        &(1_u32 << TCP_ESTABLISHED).to_ne_bytes(),
        &port.to_be_bytes(),
    ]
    .concat();
    request.resize(HEADER_BYTES + REQUEST_BYTES, 0);
    kernel.write_all(&request).ok()?;

    let (mut found, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    loop {
        let length = kernel.read(&mut buffer).ok().filter(|length| *length > 0)?;
        for message in records(&buffer[..length], |bytes| field(bytes, 0).map(u32::from_ne_bytes)) {
            match field(message, 4).map(u16::from_ne_bytes)? {
                SOCK_DIAG_BY_FAMILY => {}
                // The last message has an error number, or 0.
                kind => {
                    return (i32::from(kind) == libc::NLMSG_DONE && field(message, HEADER_BYTES) == Some([0; 4]))
                        .then_some(found);
                }
            }
            let attributes = message.get(HEADER_BYTES + SOCKET_BYTES..)?;
            let mut attributes = records(attributes, |bytes| field(bytes, 0).map(u16::from_ne_bytes).map(u32::from));
            let info = attributes.find(|attribute| field(attribute, 2) == Some(INET_DIAG_INFO.to_ne_bytes()));
            found.extend(info.map(|info| info[4..].to_vec()));
        }
    }
}

/// Netlink's messages and attributes each begin with their length, and are padded to four bytes.
fn records(mut bytes: &[u8], length: impl Fn(&[u8]) -> Option<u32>) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let record = bytes.get(..length(bytes).filter(|length| *length >= 4)? as usize)?;
        bytes = bytes.get(record.len().next_multiple_of(4)..).unwrap_or_default();
        Some(record)
    })
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn only_the_connections_to_the_port_are_counted() {
        let [ours, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let port = ours.local_addr().unwrap().port();
        // Some sandboxes and emulators do not have the interface.
        let Some(unused) = traffic(port) else { return };
        assert_eq!((unused.bytes, unused.silent_us), (0, None));
        let _open = [(&ours, 100), (&other, 7)].map(|(listener, length)| {
            let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let (mut server, _) = listener.accept().unwrap();
            client.write_all(&vec![0; length]).unwrap();
            server.read_exact(&mut vec![0; length]).unwrap();
            (client, server)
        });
        let used = traffic(port).unwrap();
        assert!(used.bytes == 100 && used.silent_us.is_some(), "{used:?}");
    }
}
