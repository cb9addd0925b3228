//! From one frame's registers to its caller's.

use std::ops::Range;

use addr2line::gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, LittleEndian, Register, RegisterRule, UnwindContext, UnwindSection,
    UnwindTableRow,
};

use super::module::Module;
use crate::stack_source::remote::{Block, Image, Registers};

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const RETURN_ADDRESS: Register = Register(if IS_ARM { 30 } else { 16 });
/// Arm may sign a return address, in the bits above these.
const ADDRESS_BITS: u64 = (1 << 48) - 1;

/// The addresses, as linked, of a module's call frame information.
pub struct Tables {
    frames: Range<u64>,
    index: Option<Range<u64>>,
}

impl Tables {
    pub fn find(image: &Image) -> Option<Self> {
        Some(Self { frames: image.section(&[".eh_frame"])?, index: image.section(&[".eh_frame_hdr"]) })
    }

    fn row(&self, image: &Image, linked: u64) -> Option<UnwindTableRow<usize>> {
        let bytes = |section: &Range<u64>| image.at(section.start)?.get(..(section.end - section.start) as usize);
        let frames = EhFrame::new(bytes(&self.frames)?, LittleEndian);
        let (bases, mut context) = (BaseAddresses::default().set_eh_frame(self.frames.start), UnwindContext::new());
        let row = match &self.index {
            Some(index) => {
                let bases = bases.set_eh_frame_hdr(index.start);
                let index = EhFrameHdr::new(bytes(index)?, LittleEndian).parse(&bases, 8).ok()?;
                index.table()?.unwind_info_for_address(&frames, &bases, &mut context, linked, EhFrame::cie_from_offset)
            }
            None => frames.unwind_info_for_address(&bases, &mut context, linked, EhFrame::cie_from_offset),
        };
        row.ok().cloned()
    }
}

/// None at the outermost frame, or where a register that is needed is not known.
pub fn caller(module: Option<&Module>, address: u64, registers: &Registers, stack: &Block) -> Option<Registers> {
    let row = module.and_then(|it| it.tables.as_ref()?.row(&it.image, address.wrapping_sub(it.slide)));
    let mut caller = match row {
        Some(row) => by_table(&row, registers, stack),
        None => by_frame_pointer(registers, stack),
    }?;
    caller.pc &= ADDRESS_BITS;
    let [sp, caller_sp] = [registers, &caller].map(|registers| registers.numbered[Registers::STACK]);
    (caller.pc > 0 && caller_sp >= sp && (caller_sp, caller.pc) != (sp, registers.pc)).then_some(caller)
}

fn by_table(row: &UnwindTableRow<usize>, registers: &Registers, stack: &Block) -> Option<Registers> {
    let current = |register: Register| *registers.numbered.get(usize::from(register.0))?;
    let CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let frame = current(*register)?.checked_add_signed(*offset)?;
    let restored = |register: Register| match row.register(register) {
        None | Some(RegisterRule::SameValue) => current(register),
        // What an epilogue has popped is below the copy, and back in its register.
        Some(RegisterRule::Offset(offset)) => match frame.checked_add_signed(offset)? {
            address if address < stack.start => current(register),
            address => stack.word(address),
        },
        Some(RegisterRule::Register(other)) => current(other),
        Some(_) => None,
    };
    let mut numbered = std::array::from_fn(|number| restored(Register(number as u16)));
    numbered[Registers::STACK] = Some(frame);
    Some(Registers { pc: restored(RETURN_ADDRESS)?, numbered })
}

/// For the kernel's clock functions, and for code that was compiled at run time.
fn by_frame_pointer(registers: &Registers, stack: &Block) -> Option<Registers> {
    let frame = registers.numbered[Registers::FRAME]?;
    let mut caller = Registers { pc: stack.word(frame.checked_add(8)?)?, ..*registers };
    (caller.numbered[Registers::FRAME], caller.numbered[Registers::STACK]) = (stack.word(frame), Some(frame + 16));
    Some(caller)
}
