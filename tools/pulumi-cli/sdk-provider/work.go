package main

import (
	"log"
	"os"
	"runtime/pprof"
	"strconv"
)

// Five kinds of real work, for tests of profiles. Each calls nothing, so a sample is in exactly one of them.

var sink uint64

//go:noinline
func checksum(rounds int) {
	sum := uint64(14695981039346656037)
	for i := range rounds {
		sum = (sum ^ uint64(i&0xff)) * 1099511628211
	}
	sink += sum
}

//go:noinline
func shuffle(rounds int) {
	var cards [256]uint8
	state := uint32(1)
	for i := range rounds {
		state = state*1664525 + 1013904223
		other := uint8(state >> 24)
		cards[uint8(i)], cards[other] = cards[other]+1, cards[uint8(i)]
	}
	sink += uint64(cards[0])
}

//go:noinline
func divide(rounds int) {
	rest := uint64(1)
	for i := range rounds {
		rest = (rest*31 + 7) % uint64(i+3)
	}
	sink += rest
}

//go:noinline
func collatz(rounds int) {
	number := uint64(27)
	for i := range rounds {
		switch {
		case number == 1:
			number = uint64(i)
		case number%2 == 0:
			number /= 2
		default:
			number = 3*number + 1
		}
	}
	sink += number
}

//go:noinline
func scramble(rounds int) {
	bits := uint64(1)
	for range rounds {
		bits ^= bits << 13
		bits ^= bits >> 7
		bits ^= bits << 17
	}
	sink += bits
}

// work takes about 50 ms. MEMORY_WORK is how much of its usual work checksum does, in percent.
func work() {
	percent, err := strconv.Atoi(os.Getenv("MEMORY_WORK"))
	if err != nil {
		percent = 100
	}
	checksum(140_000 * percent)
	shuffle(5_000_000)
	divide(1_200_000)
	collatz(2_500_000)
	scramble(2_500_000)
}

// startOwnProfile runs Go's own profiler into the file that MEMORY_PROFILE names, if it names one, until Cancel.
func startOwnProfile() {
	if path := os.Getenv("MEMORY_PROFILE"); path != "" {
		file, err := os.Create(path)
		if err == nil {
			err = pprof.StartCPUProfile(file)
		}
		if err != nil {
			log.Fatal(err)
		}
	}
}
