//! Random commands over a few keys, most of them well formed.

use fastrand::Rng;

/// Stands for the key's `cas` token, which differs between servers.
pub const TOKEN: &str = "<token>";
pub const OLDER_TOKEN: &str = "<older>";

pub struct Command {
    pub key: &'static str,
    pub text: String,
}

/// One of the alternatives, which commas separate.
fn pick(random: &mut Rng, alternatives: &'static str) -> &'static str {
    random.choice(alternatives.split(',').collect::<Vec<_>>()).unwrap()
}

/// Expiries are thousands of seconds apart, so that the time a test takes cannot confuse them.
fn exptime(random: &mut Rng) -> &'static str {
    pick(random, "0,0,0,2000,2000,6000,6000,+2000,2592000,2592001,-1")
}

fn token(random: &mut Rng) -> &'static str {
    random.choice([TOKEN, TOKEN, OLDER_TOKEN, "0", "18446744073709551615"]).unwrap()
}

fn meta_flags(random: &mut Rng, letters: &'static str) -> String {
    let mut letters: Vec<_> = letters.split(',').collect();
    random.shuffle(&mut letters);
    let mut flags = String::new();
    for letter in &letters[..random.usize(..6)] {
        let argument = match *letter {
            "T" | "N" => pick(random, "0,2000,6000"),
            "R" => pick(random, "1000,4000,9000"),
            "C" => token(random),
            "F" | "D" | "J" => pick(random, "0,1,95,4294967295"),
            _ => "",
        };
        flags += &format!(" {letter}{argument}");
    }
    if random.u8(..12) == 0 {
        flags += pick(random, " !, v v, Tx, Fx, Dx, Jx, C-1, M, MXY, MX, Rx Fx, é, Px Lx");
    }
    flags
}

pub fn random_command(random: &mut Rng) -> Command {
    let key = pick(random, "a,b,{u}:a,{u}:b");
    // None passes 2^63: memcached then looks for a minus sign beyond the end of the value.
    let value = pick(random, ",x,some text,0,7,99,100, 12,5 x,+3,-4,1x,999999999999");
    let (length, flags) = (value.len(), pick(random, "0,1,4294967295"));
    let noreply = pick(random, ",,,,, noreply, noreply, junk");
    let exptime = exptime(random);
    let text = match random.u8(..20) {
        0..4 => {
            let name = pick(random, "set,set,set,add,replace,append,prepend");
            format!("{name} {key} {flags} {exptime} {length}{noreply}\r\n{value}")
        }
        4 => format!("cas {key} {flags} {exptime} {length} {}{noreply}\r\n{value}", token(random)),
        5 => format!("{} {key} b {key}", pick(random, "get,gets")),
        6 => format!("{} {exptime} a {key}", pick(random, "gat,gats")),
        7 => {
            let delta = pick(random, "1,1,5,100,18446744073709551616,x,-1,");
            format!("{} {key} {delta}{noreply}", pick(random, "incr,decr"))
        }
        8 => format!("touch {key} {exptime}{noreply}"),
        9 => format!("delete {key}{}{noreply}", pick(random, ",,, 0, 5")),
        10..14 => format!("mg {key}{}", meta_flags(random, "v,c,f,h,k,s,t,q,u,Oab,T,N,R")),
        14..16 => {
            let mode = pick(random, ",,,, MS, ME, MR, MA, MP");
            let flags = meta_flags(random, "c,k,q,Oab,I,C,F,T");
            format!("ms {key} {length}{mode}{flags}\r\n{value}")
        }
        16 => format!("md {key}{}", meta_flags(random, "k,q,Oab,I,C,T")),
        17..19 => {
            let mode = pick(random, ",, MI, M+, MD, M-");
            format!("ma {key}{mode}{}", meta_flags(random, "v,c,k,t,q,Oab,C,D,J,N,T"))
        }
        _ => pick(random, ODD_LINES).into(),
    };
    Command { key, text: text + "\r\n" }
}

const ODD_LINES: &str = ", ,x,get,gat,gat 5,gat x a,GET a,set,set a,set a 0 0,set a x 0 1,\
    set a 0 x 1,set a 0 0 -1,set a -1 0 1,set a 0 0 noreply,set a 0 0 1 noreply x,cas a 0 0 1,\
    cas a 0 0 1 x,set a 0 0 1\r\nabc,set a 0 0 1 noreply\r\nabc,ms a 1 q\r\nabc,incr,incr a,\
    incr a 1 2 3,touch a,touch a x,touch a noreply,delete,delete noreply,delete a 0 noreply x,\
    delete a noreply 0,verbosity,verbosity 0,verbosity x,verbosity 0 0,verbosity 0 0 0,\
    verbosity noreply,flush_all x,flush_all x noreply,flush_all noreply x,flush_all 0 0 0,\
    stats x,stats noreply,mg,ms,ms a,ms a x,ms a -1,md,ma,mx a,mg YQ== b v,mg eno= b k,mg a b,\
    md a b,mg zz O2345678901234567890123456789012 k,mg zz O23456789012345678901234567890123,\
    md a O23456789012345678901234567890123,ms a 1 O23456789012345678901234567890123\r\nx,\
    mg a v v v v v v v v v v v v v v v v v,mg a v v v v v v v v v v v v v v v v v v,\
    md a v v v v v v v v v v v v v v v v v v,ms a 1 v v v v v v v v v v v v v v v v v";
