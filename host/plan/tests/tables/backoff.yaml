# In seconds. `jittered` is for a jitter of 0, 0.5 and 1.
- {name: the first pause, first: 8, longest: 80, earlier: 0, want: {pause: 8, jittered: [6, 7, 8]}}
- {name: the second doubles, first: 8, longest: 80, earlier: 1, want: {pause: 16, jittered: [12, 14, 16]}}
- {name: the last under the limit, first: 8, longest: 80, earlier: 3, want: {pause: 64, jittered: [48, 56, 64]}}
- {name: the limit, first: 8, longest: 80, earlier: 4, want: {pause: 80, jittered: [60, 70, 80]}}
- {name: no overflow, first: 8, longest: 80, earlier: 4294967295, want: {pause: 80, jittered: [60, 70, 80]}}
- {name: a limit under the first, first: 80, longest: 8, earlier: 0, want: {pause: 8, jittered: [6, 7, 8]}}
- {name: zero stays zero, first: 0, longest: 80, earlier: 9, want: {pause: 0, jittered: [0, 0, 0]}}
- name: doubling stops after 16 pauses
  first: 1
  longest: 1000000
  earlier: 17
  want: {pause: 65536, jittered: [49152, 57344, 65536]}
