colour: none
exports: {exported: {shared: from-part}}
