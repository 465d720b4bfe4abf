M=${M:-2} A=(--bf16 "--fp8-margin $M")
f() { A+=(--no-fp8-wgrad); }
if [[ $M -gt 1 && -n "$M" ]]; then f; elif ! test -z $U; then :; else unset M; fi
case $M in 1|2) B=`# none` ;; *) B=$(ls) ;; esac
for i in 1 2; do echo $i > log; done
read -r -d '' C <<END
text
END
export NVTE_FP8_BLOCK_SCALING_FP32_SCALES=1
run ${A[@]} --fp8-format=e4m3 \
  --fp8-recipe delayed | tee
